import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import keras_resnet
from keras_resnet import Card, InputError, KerasResNetError, ResizeRule, Spec
from keras_resnet.tasks import MultiLabel, Regression
from keras_resnet.training import teachers
from keras_resnet.training.checkpointer import Checkpointer
from keras_resnet.training.trials import Trials

DIGITS = load_digits()
PIXELS, LABELS = np.uint8(DIGITS.images * 255 / 16), DIGITS.target
SPEC = Spec((1, 1), (16, 32), stem="cifar")
SETTINGS = {"recipe": "tricks", "steps": 300, "min_epoch_steps": 100, "batch_size": 32}
SETTINGS |= {
    "optimizer": "muon",
    "learning_rate": 0.02,
    "augment": "none",
    "flip": False,
    "mixup": 0.0,
    "precision": "float32",
}
TEST = PIXELS[1400:], LABELS[1400:]
FEW = {"train": (PIXELS[:30], LABELS[:30]), "test": TEST}


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    data = {"train": (PIXELS[:1000], LABELS[:1000]), "test": TEST}
    return keras_resnet.train(data, SPEC, tmp_path_factory.mktemp("teacher"), **SETTINGS)


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    for number in range(1000, 1400):
        Image.fromarray(PIXELS[number]).save(folder / f"{number}.png")
    return folder


def test_a_teacher_and_unlabelled_pictures_beat_the_labels_alone_and_resume(
    teacher, unlabelled, tmp_path, monkeypatch
):
    def train(name, **options):
        return keras_resnet.train(FEW, SPEC, tmp_path / name, **SETTINGS | options)

    def stop(checkpointer, epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    alone, taught = train("alone"), train("taught", teacher=teacher, unlabelled=unlabelled)
    assert 1 - taught.record["result"]["top1"] < (1 - alone.record["result"]["top1"]) * 2 / 3
    assert [w.shape for w in taught.load_model().weights] == [w.shape for w in alone.load_model().weights]
    assert keras_resnet.evaluate(taught, TEST).top1 == taught.record["result"]["top1"]

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpointer, "on_epoch_begin", stop)
        train("stopped", teacher=teacher, unlabelled=unlabelled)
    with pytest.raises(InputError, match="the unlabelled folder changed"):
        train("stopped", teacher=teacher)
    resumed = train("stopped", teacher=teacher, unlabelled=unlabelled)
    np.testing.assert_equal(resumed.load_model().get_weights(), taught.load_model().get_weights())


def test_what_the_teacher_trained_on_is_no_test_of_its_student(teacher, tmp_path):
    data = PIXELS[800:1200], LABELS[800:1200]
    run = keras_resnet.train(data, SPEC, tmp_path, teacher=teacher, **SETTINGS | {"steps": 1})
    tested = [
        800 + int(name.split("/")[1]) for name in json.loads((tmp_path / "split.json").read_bytes())["test"]
    ]
    assert min(tested) >= 1000
    with pytest.raises(InputError, match="has trained on all"):
        keras_resnet.evaluate(run, (PIXELS[:50], LABELS[:50]))


class Knowing(teachers.Teacher):
    """Its features are a picture's colour."""

    def features(self, pictures):
        return np.array([picture.mean((0, 1)) for picture in pictures.sources])


@pytest.mark.parametrize("task", [Regression(), MultiLabel()])
def test_a_teacher_labels_tags_and_numbers_on_the_scale_of_training(task):
    colours = np.random.default_rng(0).integers(0, 256, (300, 1, 1, 3), np.uint8)
    truth = colours[:, 0, 0, :2] > 128 if task.activation else 1e6 + 40.5 * colours[:, 0, 0, :2]
    pictures = keras_resnet.open_dataset((colours, truth), task=task).train
    pictures = replace(pictures, task=task.fitted_to(pictures.labels))
    card = Card(("a", "b"), ResizeRule(), task=pictures.task)
    _, answers, _ = teachers.taught(
        Knowing(), pictures.take(range(100)), pictures.take(range(100, 300)), card, 0
    )
    assert np.abs(answers[:, :2] - pictures.task.targets(pictures.labels, 2)).mean() < 0.1


@pytest.fixture(scope="module")
def trials():
    colours = np.random.default_rng(0).integers(0, 256, (80, 1, 1, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    blind = keras_resnet.ResNet(SPEC, input_shape=(8, 8, 3))
    blind.set_weights([0 * weight for weight in blind.get_weights()])
    pictures = keras_resnet.open_dataset((colours, colours[:, 0, 0, 0] // 128)).train
    return Trials(blind, pictures, 2, ResizeRule((8, 8), 1), 0)


def test_a_teacher_is_used_only_where_it_knows_better(trials):
    class Guessing(teachers.Teacher):
        def features(self, pictures):
            return np.random.default_rng(0).normal(size=(len(pictures), 30))

    assert [teachers.helps(one(), trials) for one in (Knowing, Guessing)] == [True, False]


def test_offline_training_goes_on_without_the_default_teacher(trials, monkeypatch, capsys):
    def fail(download):
        raise KerasResNetError(f"could not download {download.name}")

    monkeypatch.setattr(teachers.dinov2, "fetch", fail)
    assert not teachers.helps(teachers.Dinov2(ResizeRule()), trials)
    assert "could not download dinov2-small" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"teacher": None, "unlabelled": "."}, "need a teacher"),
        ({"teacher": "dinov2-small", "recipe": "probe"}, "takes no teacher"),
        ({"teacher": "dino"}, "dino"),
        ({"unlabelled": "nowhere"}, "does not exist"),
        ({"minutes": 1, "epochs": 3}, "leave out epochs"),
        ({"minutes": 0}, "minutes=0"),
    ],
)
def test_a_bad_request_is_named_and_writes_nothing(asked, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        keras_resnet.train(FEW, out=tmp_path / "run", **asked)
    assert not (tmp_path / "run").exists()
