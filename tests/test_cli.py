import pytest

from keras_resnet.cli.export import _lines


@pytest.mark.parametrize("command", ["--help", "models"])
def test_quick_commands_load_no_framework(python, command):
    program = (
        "import atexit, sys; from keras_resnet.cli import main;"
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    loaded = set(python("-c", program, command).stdout.splitlines()[-1].split())
    assert "typer" in loaded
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
