"""Whatever goes wrong, earlier files stay whole and nothing half-written appears."""

import errno
import os
import shutil
import signal
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from keras_resnet import InputError, export
from keras_resnet.export import placing, traced


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def out(exported, tmp_path):
    """A folder that holds an earlier export, and must hold exactly that after the test."""
    folder = shutil.copytree(exported[0], tmp_path / "dist")
    yield folder
    assert contents(folder) == contents(exported[0])


def one_line(done, *words):
    assert done.returncode and len(done.stderr.splitlines()) == 1, done.stderr
    assert all(word in done.stderr for word in words), done.stderr


def test_a_truncated_model(cli, model_file, out, tmp_path):
    (tmp_path / "cut.keras").write_bytes(model_file.read_bytes()[:5000])
    one_line(cli("export", tmp_path / "cut.keras", "--out", out, check=False), "cut.keras", "cut short")


def test_a_file_of_another_kind(out, tmp_path):
    with zipfile.ZipFile(tmp_path / "notes.keras", "w") as archive:
        archive.writestr("notes.txt", "not a model")
    with pytest.raises(InputError, match=r"notes\.keras cannot be opened"):
        export.to_folder(tmp_path / "notes.keras", out)
    with pytest.raises(InputError, match="needs the Keras model"):
        export.to_folder(out / "model.onnx", out)


def test_a_read_only_folder(python, model_file, out):
    # Permissions do not bind root, so the program first becomes nobody, who may not write there either.
    program = """
import os, sys
from keras_resnet import InputError, export
import keras_resnet.data.datasets, keras_resnet.inference.sources
os.chdir(sys.argv[1])
if os.geteuid() == 0:
    os.seteuid(65534)
try:
    export.to_folder("resnet18", ".")
except InputError as error:
    sys.exit(str(error))
"""
    out.chmod(0o555)
    try:
        one_line(python("-c", program, out, check=False), "cannot write in", "Permission denied")
    finally:
        out.chmod(0o755)


def test_too_few_pictures(cli, model_file, photos, out, tmp_path):
    (tmp_path / "few").mkdir()
    for picture in sorted((photos / "val" / "one").iterdir())[:5]:
        shutil.copy(picture, tmp_path / "few")
    one_line(
        cli("export", model_file, "--out", out, "--int8", tmp_path / "few", check=False), "too few pictures"
    )


def test_a_kill_in_the_middle_of_a_file(python, model_file, out, tmp_path):
    program = """
import os, signal, sys
from keras_resnet.export import to_folder
from keras_resnet.export.formats import tflite

def half_and_die(graph, path, *args, **options):
    path.write_bytes(b"half of a model")
    os.kill(os.getpid(), signal.SIGKILL)

tflite.write = half_and_die
to_folder(sys.argv[1], sys.argv[2], size=48)
"""
    done = python("-c", program, model_file, out, check=False, env={"TMPDIR": str(tmp_path)})
    assert done.returncode == -signal.SIGKILL


def test_a_disk_that_fills_at_the_last_moment(model_file, out, monkeypatch):
    moved = []

    def move(draft, place):
        if len(moved) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        moved.append(place.write_bytes(draft.read_bytes()))

    monkeypatch.setattr(placing.shutil, "copyfile", move)
    with pytest.raises(OSError, match="No space"):
        export.to_folder(model_file, out, formats=["onnx"], size=48)


@pytest.mark.parametrize("format", ["onnx", "tflite", "savedmodel"])
@pytest.mark.parametrize("sure", [False, True])
def test_a_file_that_disagrees_is_not_kept(format, sure, tiny, out, monkeypatch):
    model, fold = tiny(), traced.fold
    if sure:  # every probability is 0 or 1 to many digits, whatever the fault
        model.get_layer("predictions").bias.assign([40, 0, 0, 0, 0])

    def faulty(graph):
        graph = fold(graph)
        first = next(node for node in graph.nodes.values() if node.op == "conv")
        return graph.with_nodes(
            [replace(first, weights=replace(first.weights, kernel=first.weights.kernel[::-1]))]
        )

    monkeypatch.setattr(traced, "fold", faulty)
    with pytest.raises(export.ExportError, match="from the Keras model"):
        export.to_folder(model, out, formats=[format])


def test_a_model_that_gives_nan(tiny, out):
    model = tiny()
    model.get_layer("predictions").bias.assign(np.full(5, np.nan))
    with pytest.raises(InputError, match="NaN"):
        export.to_folder(model, out)


def test_a_savedmodel_never_replaces_other_files(trained, out):
    with pytest.raises(InputError, match="would be lost"):
        export.to_savedmodel(trained, out)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"formats": ["coreml"]}, "formats"),
        ({"formats": ["savedmodel"], "float16": True}, "always float32"),
        ({"size": 0}, "size"),
        ({"size": (1, 2, 3)}, "size"),
        ({"batch": -1}, "batch"),
        ({"opset": 9}, "opset"),
        ({"labels": ["a"]}, "5 classes but 1 labels"),
        ({"preprocess": "imagenet"}, "preprocess"),
        ({"int8": True}, "needs pictures"),
        ({"int8": "no/such/folder"}, "no/such/folder"),
        ({"min_agreement": 97}, "min_agreement"),
        ({"calibration_pictures": 2}, "calibration_pictures"),
    ],
)
def test_a_bad_option_is_named(options, named, trained, out):
    with pytest.raises(InputError, match=named):
        export.to_folder(trained, out, **options)
