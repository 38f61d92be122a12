from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn.datasets import load_digits

import keras_resnet
from keras_resnet import ResizeRule, Spec
from keras_resnet.compression import lessons, teaching
from keras_resnet.compression.lessons import Lessons
from keras_resnet.compression.network import Network, read_network
from keras_resnet.compression.shapes import CUTS
from keras_resnet.compression.students import Parent, Student
from keras_resnet.compression.teaching import Distiller
from keras_resnet.data.images import load_batches
from keras_resnet.models.backbone import last_map
from keras_resnet.models.family import FAMILY
from keras_resnet.training.devices import Devices
from keras_resnet.training.hints import resampled

RULE = ResizeRule((128, 128))


@pytest.fixture(scope="module")
def distiller(tmp_path_factory):
    keras.utils.set_random_seed(0)
    spec = Spec((1, 1, 1, 1), (4, 4, 8, 8))
    network = Network.of(keras_resnet.ResNet(spec, input_shape=(128, 128, 3), classes=2), spec, RULE)
    pixels = np.random.default_rng(0).integers(0, 256, (16, 6, 6, 3), np.uint8)
    pictures = keras_resnet.open_dataset((pixels, np.arange(16) % 2)).train
    recipe = teaching.DISTILLING.override(batch_size=4)
    return Distiller(
        network,
        pictures,
        recipe,
        0,
        Devices("cpu", 1, "float32", jit_compile=False),
        tmp_path_factory.mktemp("search"),
    )


def test_a_plain_view_gets_the_teachers_own_answers(distiller):
    batches = replace(distiller.lessons, augment="none")
    model = distiller.teacher.build(classifier_activation=None)
    (images, hints), _ = batches.batch(5)
    logits, maps = keras.Model(model.input, (model.output, last_map(model))).predict_on_batch(images)
    np.testing.assert_allclose(batches.answers(5)[0], logits, rtol=2e-3, atol=2e-3)
    # With every component kept, the hints are the features, moved, turned and scaled.
    theirs, ours = (np.linalg.norm(x[0] - x[1], axis=-1) for x in (maps, hints))
    np.testing.assert_allclose(ours / ours.mean(), theirs / theirs.mean(), atol=0.02)


@pytest.mark.parametrize("augment", ["none", "whole", "zoom"])
@pytest.mark.parametrize("size", [(40, 40), (40, 80)])
def test_a_map_is_cut_turned_and_mirrored_as_its_picture_is(augment, size):
    colours = np.random.default_rng(0).integers(0, 256, (32, 8, 8, 3), np.uint8)
    pictures = keras_resnet.open_dataset((colours.repeat(20, 1).repeat(20, 2), np.arange(32) % 2)).train
    maps = np.concatenate([np.zeros((32, 8, 8, 2)), colours], -1)  # the hints are the picture's colours
    rule = ResizeRule(size, 1.0, stretch=True)
    (images, hints), _ = Lessons(pictures, 2, rule, 32, augment, turns=4, maps=maps).batch(3)
    seen = images.reshape(32, 5, size[0] // 5, 5, -1, 3).mean((2, 4))
    errors = np.abs(hints - seen).mean((1, 2, 3)) / seen.std()
    assert np.median(errors) < 0.05 and errors.max() < 0.25  # resampling blurs the edges of the cells


@pytest.mark.parametrize("limit", ["minutes", "bytes"])
def test_the_teacher_stops_at_the_limit_and_its_maps_stay_with_their_pictures(
    distiller, limit, tmp_path, monkeypatch
):
    monkeypatch.setattr(lessons, "FEWEST_PICTURES", 16)
    monkeypatch.setattr(lessons, "MOST_BYTES", 1 if limit == "bytes" else 1e9)
    pictures = distiller.pictures.take(np.arange(48) // 3)
    few = replace(distiller, pictures=pictures, folder=tmp_path, minutes=1e-9 if limit == "minutes" else None)
    assert len(few.lessons.split) == 16
    logits = distiller.teacher.build(classifier_activation=None).predict_on_batch(
        next(load_batches(few.lessons.split.sources, RULE))
    )
    np.testing.assert_allclose(few.lessons.maps[..., :2].mean((1, 2), "f4"), logits, rtol=2e-3, atol=2e-3)


def test_training_starts_on_smaller_pictures_and_spares_frozen_stages(distiller, monkeypatch):
    phases, stream = [], Lessons.stream
    monkeypatch.setattr(teaching, "EPOCH_STEPS", 2)
    monkeypatch.setattr(Lessons, "stream", lambda self, *phase: phases.append(phase) or stream(self, *phase))
    student = distiller.distil(distiller.teacher, 6, "student", frozen=2)
    assert phases == [(0, 4, (96, 96)), (4, 6, (128, 128))]
    before = distiller.teacher.arrays
    changed = {name[:6] for name in before if not np.array_equal(before[name][0], student.arrays[name][0])}
    assert changed == {"stage3", "stage4", "predic"}


@pytest.mark.parametrize(("name", "frozen"), [("resnet18", [2, 2, 1, 0]), ("resnet20", [0, 0, 0, 0])])
def test_only_uncut_stages_before_the_last_two_are_frozen(name, frozen):
    parent = Parent(name, Network(FAMILY[name], {}, None, RULE, 2))
    assert [Student(parent, cut).frozen_stages for cut in CUTS[:4]] == frozen


def test_a_student_with_a_teacher_beats_one_with_the_labels_alone(tmp_path, monkeypatch):
    digits, rule = load_digits(), ResizeRule((8, 8), 1.0)
    pixels = np.uint8(digits.images * 255 / 16)
    settings = {
        "recipe": "tricks",
        "steps": 300,
        "batch_size": 32,
        "augment": "none",
        "flip": False,
        "mixup": 0.0,
    }
    data = {"train": (pixels[:1200], digits.target[:1200]), "test": (pixels[1200:], digits.target[1200:])}
    run = keras_resnet.train(data, Spec((1, 1), (16, 32), stem="cifar"), tmp_path / "teacher", **settings)
    teacher = read_network(run.load_model(), rule)

    # Two in five of the student's labels are wrong, which only the teacher can tell it.
    random = np.random.default_rng(0)
    labels = np.where(random.random(300) < 0.4, random.integers(0, 10, 300), digits.target[:300])
    recipe = teaching.DISTILLING.override(augment="none", learning_rate=0.1)
    pictures, devices = (
        keras_resnet.open_dataset((pixels[:300], labels)).train,
        Devices("cpu", 1, "float32", jit_compile=False),
    )
    spec = Spec((1, 1), (8, 16), stem="cifar")
    start = Network.of(keras_resnet.ResNet(spec, input_shape=(8, 8, 3), classes=10), spec, rule)

    def top1(model):
        return np.mean(
            keras_resnet.Classifier(model).probabilities(pixels[1200:, ..., None]).argmax(1)
            == digits.target[1200:]
        )

    taught = (
        Distiller(teacher, pictures, recipe, 0, devices, tmp_path).distil(start, 300, "student", 0).build()
    )
    alone, batches = start.build(), keras_resnet.TrainingBatches(pictures, 10, rule, **recipe.batching)
    keras_resnet.compile_model(alone, recipe, 300, steps=300)
    alone.fit(batches.stream(0, 300), verbose=0)
    assert top1(taught) > top1(alone) + 0.05 > 0.4


@pytest.mark.parametrize("shape", [(7, 7), (3, 10), (5, 5)])
def test_maps_are_resampled_as_tensorflow_does_and_under_xla(shape):
    maps = tf.random.stateless_normal((2, *shape, 3), (0, 0))
    found = tf.function(lambda x: resampled(x, (5, 5)), jit_compile=True)(maps)
    np.testing.assert_allclose(found, tf.image.resize(maps, (5, 5), antialias=True), atol=1e-5)
