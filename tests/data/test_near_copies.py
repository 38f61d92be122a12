import io
import re

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits

from keras_resnet import Card, ResizeRule, Spec, evaluate, open_dataset, train
from keras_resnet.data import near_copies
from keras_resnet.data.preparation import find_unlabelled, prepare_data
from keras_resnet.tasks import Regression, SingleLabel


@pytest.fixture(scope="module")
def flowers(shared):
    return open_dataset(shared / "data/flowers").train


def copies_of(file):
    picture, saved = Image.open(file).convert("RGB"), io.BytesIO()
    picture.save(saved, "JPEG", quality=30)
    darker = ImageEnhance.Brightness(picture).enhance(0.5)
    return [picture, Image.open(saved), picture.resize((90, 70)), ImageOps.mirror(picture), darker]


def rows_by_side(pictures, labels, seed=0):
    splits = prepare_data(open_dataset((pictures, labels)), 0, seed).dataset.splits
    return {
        side: np.array([int(name.split("/")[1]) for name in split.names]) for side, split in splits.items()
    }


@pytest.mark.parametrize("seed", [0, 1])
def test_copies_that_are_saved_again_resized_mirrored_or_darker_stay_on_one_side(flowers, seed):
    few = flowers.sample(100, seed)
    rows = rows_by_side(
        [copy for file in few.sources for copy in copies_of(file)], few.labels.repeat(5), seed
    )
    assert set(rows["train"] // 5).isdisjoint(rows["test"] // 5)
    assert 35 <= len(rows["test"]) <= 65


def test_the_exposures_of_a_tile_are_one_group(shared):
    tiles = prepare_data(open_dataset(shared / "data/suite/tiles/train"), 0, 0).dataset.splits
    files, sides = zip(
        *((file, side) for side, split in tiles.items() for file in split.sources), strict=True
    )
    # One tile's exposures have close numbers and one shape.
    numbers = np.array([int(re.search(r"num_(\d+)", file)[1]) for file in files])
    shapes = np.log([np.divide(*Image.open(file).size) for file in files])
    _, tile = connected_components(
        (abs(numbers[:, None] - numbers) < 130) & (abs(shapes[:, None] - shapes) < 0.25)
    )
    tested = np.array(sides) == "test"
    assert np.isin(tile[tested], tile[~tested]).mean() < 0.2  # a split by picture gives 1


def test_a_video_is_cut_into_runs(flowers):
    frames = []
    for first in (0, 200):
        strip = np.hstack(
            [Image.open(flowers.sources[first + n]).convert("RGB").resize((96, 96)) for n in range(5)]
        )
        frames += [strip[:, left : left + 96] for left in range(300)]
    rows = rows_by_side(frames, np.arange(600) // 300)
    assert set(rows["test"] // 300) == {0, 1} and 20 <= len(rows["test"]) <= 120
    assert np.isin(rows["test"], [rows["train"] - 1, rows["train"] + 1]).mean() <= 0.3


def test_pictures_without_copies_keep_an_even_split(flowers):
    test = prepare_data(open_dataset((flowers.sources, flowers.labels)), 0, 0).dataset.held_out
    assert np.bincount(test.labels) == pytest.approx([20] * 5, abs=2)


def test_no_near_copy_of_a_held_out_picture_is_taken_as_unlabelled(flowers, tmp_path):
    parts = {"train": flowers.take(range(0, 1000, 20)), "test": flowers.take(range(1, 1000, 100))}
    data = prepare_data(open_dataset({side: (one.sources, one.labels) for side, one in parts.items()}), 0, 0)
    for number, picture in enumerate([*copies_of(flowers.sources[1])[3:], Image.open(flowers.sources[2])]):
        picture.save(tmp_path / f"{number}.png")
    assert list(find_unlabelled(tmp_path, data, Card((), ResizeRule()), 0)[0].sources) == [tmp_path / "2.png"]


@pytest.mark.parametrize("task", [SingleLabel(), Regression()])
def test_copies_do_not_narrow_an_interval(task):
    random = np.random.default_rng(0)
    outputs = random.random((80, 2))
    labels = random.integers(0, 2, 80) if task.activation else random.random((80, 2))
    rows = np.arange(80).repeat(5)
    assert task.interval(labels[rows], outputs[rows], rows) == pytest.approx(task.interval(labels, outputs))
    assert np.ptp(task.interval(labels[rows], outputs[rows])) < 0.6 * np.ptp(task.interval(labels, outputs))


def test_a_leak_between_the_users_splits_is_named_and_scored_apart(flowers, tmp_path):
    few = flowers.sample(40, seed=0)
    test = [*(copies_of(file)[3] for file in few.sources[:6]), *few.sources[30:]]
    data = {"train": (few.sources[:30], few.labels[:30]), "test": (test, [*few.labels[:6], *few.labels[30:]])}
    run = train(data, Spec((1,), (4,), stem="cifar"), tmp_path, steps=1, batch_size=4)
    fresh = evaluate(run, (few.sources[30:], few.labels[30:]))
    assert run.record["result"]["without_near_copies"] == {"top1": fresh.top1, "images": 10}
    assert "6 of them share a group or a near-copy" in (tmp_path / "report.html").read_text()


def test_a_few_look_alikes_in_each_class_can_still_be_tested():
    digits = load_digits(n_class=3)
    test = prepare_data(
        open_dataset((np.uint8(digits.images[:30] * 15), digits.target[:30])), 0, 0
    ).dataset.held_out
    assert set(test.labels) == {0, 1, 2} and len(test) <= 9


def test_no_set_of_equal_copies_is_lost_among_thousands():
    random = np.random.default_rng(0)
    outlines = random.normal(size=(1000, 144)).repeat(5, axis=0) + random.normal(0, 0.02, (5000, 144))
    outlines = np.float16(outlines / np.linalg.norm(outlines, axis=1, keepdims=True))
    groups = near_copies.grouped(np.arange(5000), outlines, np.zeros(5000, int)).reshape(-1, 5)
    assert (groups == groups[:, :1]).all() and len(np.unique(groups)) == 1000
