"""What is remembered of a data set must be what looking again would find."""

import os

import numpy as np
import pytest
from PIL import Image

import keras_resnet
from keras_resnet import ResizeRule, TrainingBatches, cache
from keras_resnet.data import examining, images, near_copies
from keras_resnet.data.batches import PictureCache
from keras_resnet.data.preparation import prepare_data


@pytest.fixture
def photos(tmp_path, make_photos, monkeypatch):
    monkeypatch.setenv("KERAS_RESNET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "WORTH_KEEPING", -1)
    return make_photos(tmp_path / "photos", {"a": 10, "b": 10})


def prepared(photos):
    return prepare_data(keras_resnet.open_dataset(photos), 0, 0)


def test_a_folder_that_was_seen_is_not_decoded_or_grouped_again(photos, monkeypatch):
    (photos / "a/broken.jpg").write_text("<html>")
    first, facts, asked = prepared(photos), examining._facts, []
    monkeypatch.setattr(examining, "_facts", lambda source: asked.append(source) or facts(source))
    monkeypatch.setattr(near_copies, "grouped", None)
    second = prepared(photos)
    assert asked == [str(photos / "a/broken.jpg")]
    assert (second.fingerprint, second.unreadable) == (first.fingerprint, first.unreadable)
    np.testing.assert_equal(second.held_outlines, first.held_outlines)


def test_a_changed_file_is_noticed_even_with_its_size_and_date_kept(photos):
    file = photos / "a/0.bmp"
    Image.new("RGB", (16, 16), "red").save(file)
    first, before = prepared(photos), file.stat()
    Image.new("RGB", (16, 16), "blue").save(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert prepared(photos).fingerprint != first.fingerprint


def test_a_picture_that_could_not_be_read_for_a_while_comes_back(photos, monkeypatch):
    facts = examining._facts
    with monkeypatch.context() as patch:
        patch.setattr(
            examining, "_facts", lambda source: "no disk" if source.endswith("3.png") else facts(source)
        )
        assert len(prepared(photos).unreadable) == 2
    assert not prepared(photos).unreadable


def test_a_bad_cache_costs_only_time_and_a_good_one_stays_small(photos, tmp_path, monkeypatch):
    first = prepared(photos).fingerprint
    for length in (500, 3, 0):
        for file in tmp_path.glob("cache/*/*.npz"):
            file.write_bytes(file.read_bytes()[:length])
        assert prepared(photos).fingerprint == first
    for number in range(2 * cache.KEPT):
        cache.remembered("numbers", str(number), lambda: {"one": np.ones(1)})
    assert len(list(tmp_path.glob("cache/numbers/*"))) == cache.KEPT
    monkeypatch.setenv("KERAS_RESNET_CACHE", str(photos / "a/0.png/unwritable"))
    assert prepared(photos).fingerprint == first


def test_the_head_fit_and_training_decode_a_picture_once(photos, monkeypatch):
    train, rule, kept = (
        keras_resnet.open_dataset(photos).train,
        ResizeRule((16, 16), 1, stretch=True),
        PictureCache(),
    )
    decode, decoded = images.decode, []
    monkeypatch.setattr(
        images, "decode", lambda source, *rest: decoded.append(source) or decode(source, *rest)
    )
    assert next(kept.whole(train.sample(8, 0), rule, (8, 8), 8)).shape == (8, 8, 8, 3)
    shared = TrainingBatches(train, 2, rule, 20, "zoom", cache=kept).batch(0)
    assert sorted(decoded) == sorted(train.sources)
    np.testing.assert_equal(shared, TrainingBatches(train, 2, rule, 20, "zoom").batch(0))
