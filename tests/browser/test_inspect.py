import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import keras_resnet
from keras_resnet import InputError
from keras_resnet.data.splits import Split
from keras_resnet.inspection import likely_wrong
from keras_resnet.tasks import MultiLabel, Regression

ROSES = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def photos(shared, tmp_path_factory):
    """Two kinds of flower, with one fault of each kind."""
    root, flowers = tmp_path_factory.mktemp("photos"), shared / "data/flowers/train"
    files = {
        name: sorted((flowers / kind).iterdir()) for name, kind in ((ROSES, "roses"), ("sun", "sunflowers"))
    }
    for name, own in files.items():
        for number, file in enumerate(own[:50]):
            (folder := root / ("train" if number < 40 else "test") / name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / f"{number}.jpg")
    shutil.copyfile(files["sun"][60], root / "train" / ROSES / "wrong.jpg")
    shutil.copyfile(files["sun"][1], root / "train" / ROSES / "twice.jpg")
    ImageOps.mirror(Image.open(files["sun"][2])).resize((1200, 900)).save(root / "test/sun/leak.jpg")
    Image.fromarray(np.uint8(np.indices((96, 96)).sum(0) // 4 % 2 * 255)).save(root / "train/sun/stripes.png")
    (root / "train/sun/broken.jpg").write_text("not a picture")
    return root


def test_each_fault_is_found_and_shown_at_both_widths_and_nothing_is_changed(photos, cli, page, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in photos.rglob("*")}
    found = json.loads(cli("inspect", photos, "--json", "--out", tmp_path / "page.html").stdout)
    assert before == {path: path.stat().st_mtime_ns for path in photos.rglob("*")}
    assert found["classes"] == {ROSES: {"test": 10, "train": 42}, "sun": {"test": 11, "train": 41}}
    assert (found["sizes"]["width"][::2], list(found["unreadable"])) == ([96, 1200], ["train/sun/broken.jpg"])
    assert list(map(set, found["conflicts"])) == [{f"train/{ROSES}/twice.jpg", "train/sun/1.jpg"}]
    assert {"test/sun/leak.jpg", "train/sun/2.jpg"} in map(set, found["leaks"])
    assert "train/sun/stripes.png" in found["outliers"][:3]
    assert {"file": f"train/{ROSES}/wrong.jpg", "label": ROSES, "suggested": "sun"} in found["likely_wrong"][
        :4
    ]

    page.goto((tmp_path / "page.html").as_uri())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert f"train/{ROSES}/wrong.jpg" in page.inner_text("#likely-wrong")
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_page_that_is_not_ours_is_not_replaced(photos, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        keras_resnet.inspect(photos, tmp_path / "index.html")
    assert Path(tmp_path / "index.html").read_text() == "mine"


@pytest.mark.parametrize("task", [MultiLabel(), Regression()])
def test_wrong_tags_and_numbers_come_first(task):
    features = np.random.default_rng(0).normal(0, 0.3, (300, 8)).astype(np.float32)
    wrong = np.argsort(-features[:, 0])[:3]
    values = features[:, :2] * np.where(np.isin(np.arange(300), wrong), -1, 1)[:, None]
    labels = np.float32(values > 0) if task.activation else 500 + 70 * values
    rows, _ = likely_wrong(features, Split([], labels, [], task.fitted_to(labels)), 2)
    assert set(rows[:3]) == set(wrong)
