"""The examples learn."""

import runpy
import sys

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def run(project, monkeypatch, capsys):
    """Run an example and return the score that it prints last."""

    def run(example, *arguments):
        monkeypatch.setattr(sys, "argv", [example, *map(str, arguments)])
        runpy.run_path(str(project / "examples" / example), run_name="__main__")
        return float(capsys.readouterr().out.split()[-1])

    return run


def test_transfer_learning(run, tmp_path):
    rng = np.random.default_rng(0)
    for name, shape in ("rows", (32, 1, 3)), ("columns", (1, 32, 3)):
        (tmp_path / name).mkdir()
        for i in range(40):
            stripes = np.broadcast_to(rng.integers(0, 256, shape, "uint8"), (32, 32, 3))
            Image.fromarray(stripes.copy()).save(tmp_path / name / f"{i}.png")
    assert run("transfer_learning.py", tmp_path, "--size", 32, "--epochs", 10) > 0.8


def test_segmentation(run):
    assert run("segmentation.py") > 0.6


def test_custom_network(run):
    assert run("custom_network.py") > 0.9


def test_similar_pictures_are_of_the_same_flower(project, python, shared):
    flowers = shared / "data/flowers"
    query = min((flowers / "train/sunflowers").iterdir())
    found = python(project / "examples/similar_pictures.py", flowers / "val", query).stdout.splitlines()
    assert len(found) == 5 and sum("sunflowers" in line for line in found) >= 4
