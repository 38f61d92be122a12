"""Light installs, the other back ends, and what Windows and macOS do differently."""

import json
import os
import re
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import keras_resnet
from keras_resnet import Classifier, InputError, Run, Spec, environment, export

TINY = Spec((1, 1), (8, 16), stem="cifar")
HEAVY = sorted({*environment.EXTRAS["export"], "jax", "torch"})


def without(modules):
    return f"import sys\nsys.modules.update(dict.fromkeys({sorted(modules)}))\n"


COMMAND = "from keras_resnet.cli import main\nmain()"


@pytest.fixture(scope="module")
def photos(make_photos, tmp_path_factory):
    return make_photos(tmp_path_factory.mktemp("photos"), {"cat": 30, "dog": 30})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    network = keras_resnet.ResNet(TINY, weights=None, classes=2, input_shape=(16, 16, 3))
    folder = tmp_path_factory.mktemp("dist")
    export.to_folder(network, folder, labels=["cat", "dog"], formats=["onnx", "tflite"])
    return folder


def test_each_extra_installs_what_is_looked_for(project):
    declared = tomllib.loads((project / "pyproject.toml").read_text())["project"]["optional-dependencies"]

    def distributions(extra):
        for one in map(Requirement, declared[extra]):
            own = one.name == "keras3-resnet"
            yield from (name for inner in one.extras for name in distributions(inner)) if own else [one.name]

    owners = metadata.packages_distributions()
    for extra, modules in environment.EXTRAS.items():
        assert {re.sub("[_.]", "-", owners[name][0].lower()) for name in modules} == set(distributions(extra))


@pytest.mark.parametrize(("kind", "runtime"), [("onnx", "onnxruntime"), ("tflite", "ai_edge_litert")])
def test_a_file_needs_only_its_runtime(kind, runtime, model, photos, python):
    arguments = "predict", model / f"model.{kind}", photos / "cat/0.png"
    assert "cat" in python("-c", without({*HEAVY, "keras"} - {runtime}) + COMMAND, *arguments).stdout
    (line,) = python("-c", without(HEAVY) + COMMAND, *arguments, check=False).stderr.splitlines()
    assert f"`pip install {runtime.replace('_', '-')}`" in line


@pytest.mark.parametrize("command", ["train", "inspect", "evaluate", "export", "compress"])
def test_a_missing_part_is_named_with_its_install_command(command, model, photos, python, tmp_path):
    arguments = {
        "train": [photos, "--out", tmp_path],
        "inspect": [photos, "--json"],
        "evaluate": [model / "model.onnx", photos],
        "export": ["resnet18", "--out", tmp_path],
        "compress": ["resnet18", photos, "--speedup", 2, "--out", tmp_path],
    }[command]
    program = without(set(HEAVY) - {"onnxruntime"}) + COMMAND
    (line,) = python("-c", program, command, *arguments, check=False).stderr.splitlines()
    assert "`pip install scikit-learn scipy" in line


def test_a_runtime_without_a_wheel_is_not_offered_for_install(model, monkeypatch):
    monkeypatch.setattr(environment, "find_spec", lambda name: None)
    monkeypatch.setattr(environment.sys, "platform", "darwin")
    monkeypatch.setattr(environment.platform, "machine", lambda: "x86_64")
    with pytest.raises(InputError, match="ai-edge-litert, which is not built for darwin on x86_64"):
        Classifier(model / "model.tflite")


def test_builders_match_timm_on_torch_with_nothing_else_installed(project, python):
    program = without(set(HEAVY) - {"torch", "scipy", "filelock", "jinja2"})  # which torch and Keras bring
    program += "import pytest\nsys.exit(pytest.main(['-q', '-x', '-p', 'no:cacheprovider', *sys.argv[1:]]))"
    names = "test_logits_match_timm[resnet18d]", "test_logits_match_timm[resnext50_32x4d]"
    tests = [f"tests/weights/test_timm.py::{name}" for name in names]
    done = python("-c", program, *tests, env={"KERAS_BACKEND": "torch"}, cwd=project, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


ON_TORCH = """
import json, sys
import numpy as np
import keras_resnet
from keras_resnet.training.checkpointer import Checkpointer

photos, out = sys.argv[1:]
settings = {"epochs": 3, "min_epoch_steps": 1, "image_size": 32, "batch_size": 32, "flip": True, "turns": 1}
whole = keras_resnet.train(photos, out=f"{out}/whole", **settings)

def stop(self, epoch, logs=None):
    if epoch == 2:
        raise KeyboardInterrupt

Checkpointer.on_epoch_begin = stop
try:
    keras_resnet.train(photos, out=f"{out}/broken", **settings)
    sys.exit("it was not stopped")
except KeyboardInterrupt:
    del Checkpointer.on_epoch_begin
resumed = keras_resnet.train(photos, out=f"{out}/broken", **settings).load_model()
np.testing.assert_equal(resumed.get_weights(), whole.load_model().get_weights())
keras_resnet.export.to_onnx(resumed, f"{out}/model.onnx")
scores = keras_resnet.ResNet18(input_shape=(32, 32, 3))(np.zeros((1, 32, 32, 3)))
assert len(keras_resnet.decode_predictions(scores)[0]) == 5
assert sys.modules["keras"].backend.backend() == "torch"
print(json.dumps(keras_resnet.Classifier(resumed).probabilities([f"{photos}/dog/0.png"]).tolist()))
"""


def test_torch_trains_resumes_and_exports(photos, python, cli, tmp_path):
    torch = {"KERAS_BACKEND": "torch"}
    (tmp_path / "script.py").write_text(ON_TORCH)  # with no guard for its main part, as users write them
    done = python(tmp_path / "script.py", photos, tmp_path, env=torch)
    assert "Resuming after epoch 2" in done.stderr
    assert Run(tmp_path / "whole").record["result"]["top1"] == 1
    cli("export", tmp_path / "whole", "--out", tmp_path / "dist", "--format", "onnx", env=torch)
    for file in ("model.onnx", "dist/model.onnx"):
        classifier = Classifier(tmp_path / file)
        np.testing.assert_allclose(
            classifier.probabilities(photos / "dog/0.png"), json.loads(done.stdout), atol=1e-4
        )
        assert classifier.tells_unknown


def test_a_history_that_is_open_in_a_spreadsheet_stops_nothing_and_loses_nothing(
    photos, tmp_path, monkeypatch
):
    replace = Path.replace

    def locked(self, target):
        if Path(target).name == "history.csv" and Path(target).exists():
            raise PermissionError(13, "Access is denied")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", locked)
    run = keras_resnet.train(photos, TINY, tmp_path, epochs=3)
    assert [row["epoch"] for row in run.history] == [1, 2, 3]
    monkeypatch.undo()
    run.write_history(run.history)
    assert len((tmp_path / "history.csv").read_text().splitlines()) == 4
    assert [file.name for file in tmp_path.glob("history*")] == ["history.csv"]


def test_no_file_is_renamed_out_of_a_private_folder(tmp_path, monkeypatch):
    """On Windows it would keep that folder's permissions."""
    private, moved, mkdtemp = [], [], tempfile.mkdtemp
    monkeypatch.setattr(tempfile, "mkdtemp", lambda *a, **k: private.append(mkdtemp(*a, **k)) or private[-1])
    for name in ("rename", "replace"):
        move = getattr(os, name)
        monkeypatch.setattr(
            os, name, lambda old, new, move=move: moved.append((Path(old), Path(new))) or move(old, new)
        )
    network = keras_resnet.ResNet(TINY, weights=None, classes=2, input_shape=(16, 16, 3))
    export.to_folder(network, tmp_path, formats=["onnx", "savedmodel"])
    assert private and len(moved) >= 4
    assert not [
        old for old, new in moved for one in private if old.is_relative_to(one) > new.is_relative_to(one)
    ]


def test_a_name_that_the_terminal_cannot_show_is_escaped(model, photos, cli, tmp_path):
    (tmp_path / "犬.png").write_bytes((photos / "dog/0.png").read_bytes())
    said = cli(
        "predict", model / "model.onnx", tmp_path / "犬.png", env={"PYTHONIOENCODING": "cp1252"}
    ).stdout
    assert "\\u72ac.png" in said
