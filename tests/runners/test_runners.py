"""The scripts in export/, each run with nothing to import but its runtime, NumPy and Pillow."""

import json
import runpy
import shutil
from dataclasses import asdict
from importlib import metadata

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from PIL import Image

from keras_resnet import Card, Classifier, ResizeRule, ResNet20, export, save_model
from keras_resnet.data.images import load_image

RUNNERS = {
    "model.onnx": ("run_onnx.py", "onnxruntime"),
    "model.int8.onnx": ("run_onnx.py", "onnxruntime"),
    "model.tflite": ("run_litert.py", "ai-edge-litert"),
    "model.int8.tflite": ("run_litert.py", "ai-edge-litert"),
    "savedmodel": ("run_savedmodel.py", "tensorflow"),
}


def link_installed(name, folder):
    """Link a distribution, and those that it requires, into `folder`."""
    distribution = metadata.distribution(name)
    for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        if not (folder / top).exists():
            (folder / top).symlink_to(distribution.locate_file(top))
    for requirement in map(Requirement, distribution.requires or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            link_installed(requirement.name, folder)


@pytest.fixture
def run(form, project, python, tmp_path):
    script, runtime = RUNNERS[form]
    device = tmp_path / "device"
    device.mkdir()
    for name in (runtime, "numpy", "pillow"):
        link_installed(name, device)
    for name in (script, "common.py"):
        shutil.copy(project / "export" / name, device)

    def isolated(*arguments, check=True):
        return python("-S", "-E", *arguments, cwd=device, check=check)  # -S hides the installed packages

    for absent in {"keras_resnet", "tensorflow"} - {runtime}:
        assert "ModuleNotFoundError" in isolated("-c", f"import {absent}", check=False).stderr
    return lambda *arguments, **options: isolated(script, *arguments, **options)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for index in range(64):
        patches = Image.fromarray(generator.integers(0, 256, (2, 2, 3), np.uint8))
        patches.resize(generator.integers(20, 300, 2).tolist()).save(folder / f"{index}.jpg")
    return folder


@pytest.fixture(scope="module")
def dist(tmp_path_factory, pictures):
    folder = tmp_path_factory.mktemp("dist")
    keras.utils.set_random_seed(0)
    model = ResNet20(weights=None, classes=3, input_shape=(24, 32, 3))
    save_model(model, folder / "model.keras", Card(("a", "犬", "c"), ResizeRule((24, 32), 0.9, "bicubic")))
    # A random network's labels are too close to call, and only the runners are on trial here.
    export.to_folder(folder / "model.keras", folder, int8=pictures, min_agreement=0)
    return folder


@pytest.mark.parametrize("form", RUNNERS)
def test_a_runner_gives_the_packages_answers(form, run, dist, pictures, tmp_path):
    photos = sorted(pictures.iterdir())[:8]
    (tmp_path / "broken.jpg").write_text("<html>")
    done = run(dist / form, tmp_path / "broken.jpg", *photos, "--top", 2, check=False)
    assert done.returncode == 1
    assert "broken.jpg" in done.stderr
    expected = Classifier.load(dist / form).predict(photos, top=2)
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        {"file": str(photo), "predictions": [pytest.approx(asdict(one), abs=1e-5) for one in best]}
        for photo, best in zip(photos, expected, strict=True)
    ]


@pytest.mark.parametrize("form", ["model.onnx", "model.tflite"])
def test_a_cut_model_gets_one_line(form, run, dist, pictures, tmp_path):
    (tmp_path / form).write_bytes((dist / form).read_bytes()[:5000])
    done = run(tmp_path / form, pictures / "0.jpg", check=False)
    (line,) = done.stderr.splitlines()
    assert form in line
    assert done.returncode == 1


@pytest.fixture(scope="module")
def read_picture(project):
    return runpy.run_path(str(project / "export/common.py"))["read_picture"]


@given(
    shape=st.tuples(st.integers(1, 300), st.integers(1, 300)),
    rule=st.builds(
        ResizeRule,
        size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
        crop=st.floats(0.5, 1),
        interpolation=st.sampled_from(["bilinear", "bicubic"]),
    ),
)
def test_the_resize_rule_is_the_packages(read_picture, tmp_path_factory, shape, rule):
    path = tmp_path_factory.getbasetemp() / "noise.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)).save(path)
    np.testing.assert_array_equal(read_picture(path, asdict(rule)), load_image(path, rule))


def test_odd_pictures_read_as_in_the_package(read_picture, shared):
    paths = [path for path in (shared / "data/odd-images/same-picture").iterdir() if path.suffix != ".heic"]
    assert len(paths) == 17
    for path in paths:
        expected = load_image(path, ResizeRule())
        np.testing.assert_array_equal(read_picture(path, asdict(ResizeRule())), expected, path.name)


@pytest.mark.parametrize("form", ["model.onnx", "model.tflite", "savedmodel"])
def test_a_grey_model_with_one_logit(form, run, pictures, tmp_path):
    model = ResNet20(
        weights=None, blocks=(1, 1, 1), classes=1, classifier_activation=None, input_shape=(16, 16, 1)
    )
    export.to_folder(model, tmp_path / "dist", formats=[form.removeprefix("model.")], labels=["no", "yes"])
    (expected,) = Classifier(model, labels=["no", "yes"]).predict(pictures / "0.jpg")
    found = json.loads(run(tmp_path / "dist" / form, pictures / "0.jpg").stdout)["predictions"]
    assert found == [pytest.approx(asdict(one), abs=1e-4) for one in expected]
