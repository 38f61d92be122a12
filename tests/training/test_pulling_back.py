from dataclasses import replace

import numpy as np
import pytest

import keras_resnet
from keras_resnet import Spec
from keras_resnet.training import pulling_back
from keras_resnet.training.pulling_back import best_share


def pictures_and_logits(count, noise_at):
    """The logits are the truth plus noise, and shrink with the share, which must not count against it."""
    random, labels = np.random.default_rng(0), np.arange(count) % 3
    noise = random.normal(size=(count, 3))

    def logits_at(share):
        return ((0.5 + share / 2) * (2 * np.eye(3)[labels] + noise_at(share) * noise)).astype("float32")

    return logits_at, keras_resnet.open_dataset((np.zeros((count, 4, 4, 3), np.uint8), labels)).train


@pytest.mark.parametrize("best", [1.0, 0.8, 0.6, 0.2])
def test_the_share_that_answers_best_is_kept(best):
    logits_at, pictures = pictures_and_logits(300, lambda share: 1 + abs(share - best))
    share, logits = best_share(logits_at, pictures)
    assert share == best
    np.testing.assert_array_equal(logits, logits_at(best))


@pytest.mark.parametrize(("count", "kept"), [(30, 1.0), (3000, 0.2)])
def test_a_slight_gain_from_going_back_is_believed_only_on_many_pictures(count, kept):
    assert best_share(*pictures_and_logits(count, lambda share: 1 + 0.1 * share))[0] == kept


def test_near_copies_count_as_one_picture():
    logits_at, pictures = pictures_and_logits(3000, lambda share: 1 + 0.1 * share)
    assert best_share(logits_at, replace(pictures, groups=np.arange(3000) % 30))[0] == 1


def test_training_goes_on_from_the_blend_and_resumes_to_the_same_weights(tmp_path, monkeypatch):
    spec, start = Spec((1, 1), (4, 8), stem="cifar"), tmp_path / "start.keras"
    first = keras_resnet.ResNet(spec, weights=None, input_shape=(8, 8, 3), classes=7)
    first.save(start)
    pixels = np.random.default_rng(0).integers(0, 128, (140, 8, 8, 3), np.uint8)
    pixels[::2, ..., 0] += 100
    data = {"train": (pixels[:120], np.arange(120) % 2), "test": (pixels[120:], np.arange(20) % 2)}
    fixed = {"flip": False, "turns": 1, "lighting": 0.0, "augment": "whole", "image_size": 8, "epochs": 4}

    def change(name, choose):
        monkeypatch.setattr(pulling_back, "best_share", choose)
        model = keras_resnet.train(data, spec, tmp_path / name, weights=start, **fixed).load_model()
        layer = "stage2_block1_conv1"
        return model.get_layer(layer).get_weights()[0] - first.get_layer(layer).get_weights()[0]

    def killed(logits_at, pictures):
        logits_at(0.6)
        raise KeyboardInterrupt

    whole, fifth = (change(str(share), lambda at, _, share=share: (share, at(share))) for share in (1, 0.2))
    assert np.linalg.norm(fifth) < 0.4 * np.linalg.norm(whole)
    with pytest.raises(KeyboardInterrupt):
        change("killed", killed)
    np.testing.assert_array_equal(change("killed", lambda at, _: (0.2, at(0.2))), fifth)
