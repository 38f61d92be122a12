from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from keras_resnet import ResizeRule, TrainingBatches, ValidationBatches, open_dataset
from keras_resnet.data import batches as batches_module
from keras_resnet.data.augment import AUGMENTATIONS
from keras_resnet.data.batches import PictureCache, balanced_count
from keras_resnet.data.decoding import UnreadablePicture

RULE = ResizeRule((12, 12), 1.0)


def pictures(labels, side=12):
    pixels = np.random.default_rng(0).integers(0, 256, (len(labels), side, side, 3), np.uint8)
    return open_dataset((pixels, labels)).train


@pytest.mark.parametrize("balance", [0, 1])
def test_an_epoch_shows_each_picture_once_in_a_new_order(balance):
    batches = TrainingBatches(pictures(range(12)), 12, RULE, 4, balance=balance)
    seen = np.concatenate([batches.batch(step)[1].argmax(1) for step in range(6)]).reshape(2, 12)
    assert sorted(seen[0]) == sorted(seen[1]) == list(range(12))
    assert seen[0].tolist() != seen[1].tolist()


def test_balance_draws_a_rare_class_as_often_as_a_common_one():
    batches = TrainingBatches(pictures([0] * 90 + [1] * 10), 2, RULE, 100, balance=1)
    assert batches.batch(0)[1].sum(0) == pytest.approx([50, 50], abs=7)


def test_pad_crop_gives_each_picture_its_own_shift_of_up_to_four_and_its_own_flip():
    split = pictures([0])
    source = split.sources[0]
    seen = set()
    for image in TrainingBatches(split, 1, RULE, 3000, "pad_crop").batch(0)[0]:
        seen |= {
            (flip, dy, dx)
            for flip in (1, -1)
            for dy, dx in np.argwhere((source == image[:, ::flip][6, 6]).all(-1)) - 6
            if (source[6 + dy, 7 + dx] == image[:, ::flip][6, 7]).all()
        }
    assert seen == {(flip, dy, dx) for flip in (1, -1) for dy in range(-4, 5) for dx in range(-4, 5)}


def test_scale_jitter_crops_224_from_a_short_side_of_256_to_480():
    ramp = np.broadcast_to(np.linspace(28, 228, 480)[:, None, None], (480, 480, 3)).round().astype(np.uint8)
    split = open_dataset((ramp[None], [0])).train
    images = TrainingBatches(split, 1, ResizeRule(), 100, "scale_jitter").batch(0)[0].astype(int)
    sides = 224 * 200 / (images[:, -1, 0, 1] - images[:, 0, 0, 1])
    assert 250 < sides.min() < 275 and 460 < sides.max() < 495
    assert 0 < (images[..., 0] - images[..., 2]).std() < 2  # the colour noise is mostly brightness


def test_mixup_mixes_pictures_and_targets_alike():
    flat = np.repeat(np.array([0, 200], np.uint8), 12 * 12 * 3).reshape(2, 12, 12, 3)
    batches = TrainingBatches(open_dataset((flat, [0, 1])).train, 2, RULE, 2, mixup=1.0)
    images, targets = map(np.concatenate, zip(*map(batches.batch, range(20)), strict=True))
    np.testing.assert_allclose(images.mean((1, 2, 3)), 200 * targets[:, 1], atol=0.51)
    np.testing.assert_allclose(targets.sum(1), 1, atol=1e-6)
    assert ((targets > 0.2) & (targets < 0.8)).any()


@given(
    st.sampled_from(list(AUGMENTATIONS)), st.integers(0, 50), st.integers(5, 40), st.sampled_from([0, 0.4])
)
def test_a_batch_depends_on_its_step_alone_and_processes_share_it(augment, step, side, mixup):
    settings = pictures([0, 1] * 9, side), 2, RULE, 8, augment, True, mixup
    used = TrainingBatches(*settings)
    used.batch(step + 7)
    shares = [
        TrainingBatches(*settings, cache=PictureCache(0), process=p, processes=2).batch(step) for p in (0, 1)
    ]
    for whole, *parts in zip(used.batch(step), *shares, strict=True):
        np.testing.assert_array_equal(whole, np.concatenate(parts))


def test_the_stream_starts_at_the_given_step():
    batches = TrainingBatches(pictures([0, 1] * 9), 2, RULE, 4)
    for step, (images, _) in enumerate(islice(batches.stream(start=3, size=(8, 8)), 4), 3):
        np.testing.assert_array_equal(images, batches.batch(step, (8, 8))[0])


def test_validation_weighs_each_picture_once():
    batches = ValidationBatches(pictures(range(10)), 10, RULE, 4)
    counted = sum(weights @ targets for _, targets, weights in map(batches.batch, range(batches.steps)))
    assert counted.tolist() == [1] * 10


def test_the_cache_keeps_no_more_than_its_size():
    loads = []
    picture = PictureCache(3).over(
        pictures(range(8)), lambda *_: loads.append(1) or np.zeros(2**20, np.uint8), ResizeRule()
    )
    for index in [*range(8)] * 2:
        picture(index)
    assert len(loads) == 8 + 5


def test_fit_on_jax_sees_each_batch_once_and_in_order(python):
    program = """
import keras, numpy as np, keras_resnet as kr
split = kr.open_dataset((np.zeros((10, 4, 4, 3), "uint8"), range(10))).train
settings = split, 10, kr.ResizeRule((4, 4)), 2
training, validation = kr.TrainingBatches(*settings), kr.ValidationBatches(*settings)
model = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Flatten(), keras.layers.Dense(10)])
model.compile("sgd", "mse", metrics=[lambda y, _: y @ keras.ops.arange(10.0) ** 3])
logs = model.fit(training.stream(5, 20), epochs=3, steps_per_epoch=5, shuffle=False, verbose=0,
                 validation_data=validation.stream(), validation_steps=validation.steps).history
print(*logs["lambda"], *logs["val_lambda"])
"""
    means = python("-c", program, env={"KERAS_BACKEND": "jax"}).stdout.split()
    assert list(map(float, means)) == pytest.approx([np.mean(np.arange(10) ** 3)] * 6)


@pytest.mark.parametrize(
    ("sizes", "count"), [([80] * 5, 400), ([200] * 5 + [10] * 5, 100), ([100] * 4 + [1], 401)]
)
def test_many_rare_classes_count_as_few_pictures_and_one_does_not(sizes, count):
    assert balanced_count(np.repeat(range(len(sizes)), sizes)) == count


def test_worker_processes_give_the_same_batches_and_name_a_file_that_broke(
    make_photos, tmp_path, monkeypatch
):
    make_photos(tmp_path, {"photos/a": 4, "photos/b": 4})
    monkeypatch.chdir(tmp_path)
    split = open_dataset("photos").train

    def batches():
        return TrainingBatches(split, 2, RULE, 8, mixup=0.2, turns=4, lighting=0.2, cache=PictureCache(0))

    monkeypatch.setattr(batches_module, "CORES_FOR_PROCESSES", 1000)
    expected = batches().batch(3, (8, 8))
    monkeypatch.setattr(batches_module, "CORES_FOR_PROCESSES", 1)
    monkeypatch.setattr(Image, "open", None)  # so that only another process can read them
    for got, wanted in zip(batches().batch(3, (8, 8)), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    (tmp_path / "photos/b/2.png").write_bytes(b"")
    with pytest.raises(UnreadablePicture, match=r"b.2\.png: it is empty"):
        batches().batch(0)
