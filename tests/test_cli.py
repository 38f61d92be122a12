import pytest

from keras_resnet.cli.export import _lines


@pytest.mark.parametrize("command", ["--help", "models"])
def test_quick_commands_load_no_framework(python, command):
    program = (
        "import atexit, sys; from keras_resnet.cli import main;"
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    loaded = set(python("-c", program, command).stdout.splitlines()[-1].split())
    assert "click" in loaded
    assert not loaded & {"keras", "tensorflow", "jax", "sklearn"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent", "absent does not exist"),
        ("two --model nonesuch", "nonesuch"),
        ("one", "only one class"),
        ("two --set flip", "FIELD=VALUE"),
        ("two --set epocs=1", "did you mean epochs"),
    ],
)
def test_a_mistake_gets_one_line_and_no_run(cli, make_photos, tmp_path, arguments, cause):
    make_photos(tmp_path, {"one/a": 3, "two/a": 3, "two/b": 3})
    done = cli("train", *arguments.split(), "--out", "run", check=False, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode != 0
    assert line.startswith("Error: ") and cause in line
    assert not (tmp_path / "run").exists()


def test_a_labels_file_as_an_editor_saves_it_gives_clean_names(tmp_path):
    (tmp_path / "labels.txt").write_bytes("daisy \r\nwild rosé\r\n  \r\n".encode("utf-8-sig"))
    assert _lines(tmp_path / "labels.txt") == ["daisy", "wild rosé"]


@pytest.mark.parametrize("backend", ["torch", "nonesuch"])
@pytest.mark.parametrize("command", ["train two --out run", "inspect two", "evaluate resnet18 two"])
def test_a_missing_back_end_gets_one_line(command, backend, cli, make_photos, tmp_path):
    make_photos(tmp_path, {"two/a": 3, "two/b": 3})
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    done = cli(*command.split(), check=False, cwd=tmp_path, env={"KERAS_BACKEND": backend})
    (line,) = done.stderr.splitlines()
    assert backend in line and "KERAS_BACKEND" in line


@pytest.mark.parametrize("own", [None, "0"])
def test_no_library_starts_before_its_reports_are_off(own, python, project, tmp_path):
    program = """
import contextlib, os, runpy, sys
names = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY"}
names["tensorflow"] = "TF_FORCE_GPU_ALLOW_GROWTH"
for name in names.values():
    os.environ.pop(name)
os.environ.update(dict.fromkeys(names.values(), sys.argv[1]) if sys.argv[1] != "None" else {})

class Watcher:
    def find_spec(self, name, *_):
        if name in names:
            print(os.environ.get(names[name]), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watcher())
exec(sys.argv[2])
"""
    (tmp_path / "m.onnx").touch()
    for start in (
        "import keras_resnet; keras_resnet.Classifier('m.onnx')",
        "import keras_resnet; keras_resnet.Classifier('resnet18')",
        "from keras_resnet.weights import catalog, download\n"
        "download.fetch(catalog.resolve('resnet18')[1].download)",
        f"sys.path.append({str(project / 'export')!r}); import run_onnx; run_onnx.load('m.onnx')",
    ):
        assert python("-c", program, own, start, cwd=tmp_path).stdout.strip() in (
            [own] if own else ["1", "true"]
        )
