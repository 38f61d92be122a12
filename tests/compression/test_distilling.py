import keras
import numpy as np
import pytest

import keras_resnet
from keras_resnet import RECIPES, ResizeRule, Spec
from keras_resnet.compression import distil
from keras_resnet.compression.lessons import Lessons, Teacher
from keras_resnet.compression.network import Network
from keras_resnet.compression.shapes import CUTS
from keras_resnet.compression.students import Parent, Student
from keras_resnet.models.backbone import last_map
from keras_resnet.models.family import FAMILY

RULE = ResizeRule((128, 128))


@pytest.fixture(scope="module")
def teacher():
    keras.utils.set_random_seed(0)
    spec = Spec((1, 1, 1, 1), (4, 4, 8, 8))
    network = Network.of(keras_resnet.ResNet(spec, input_shape=(128, 128, 3), classes=2), spec, RULE)
    pixels = np.random.default_rng(0).integers(0, 256, (16, 6, 6, 3), np.uint8)
    pictures = keras_resnet.open_dataset((pixels, np.arange(16) % 2)).train
    recipe = RECIPES["finetune"].override(optimizer="muon", batch_size=4, mixup=0.5)
    return Teacher(network, pictures, recipe, 0, "float32")


@pytest.fixture(scope="module")
def lessons(teacher, tmp_path_factory):
    return teacher.lessons(tmp_path_factory.mktemp("lessons"), None)


@pytest.mark.parametrize("step", [0, 31, 32, 85])  # in the sample, after it, and the second time round
def test_a_lesson_holds_the_teachers_answers_to_its_own_pictures(teacher, lessons, step):
    assert len(lessons.hints) == teacher.steps // 2 == 80
    model = teacher.network.build(classifier_activation=None)
    images, hints, _ = lessons.batch(step, RULE.size)
    logits, maps = keras.Model(model.input, (model.output, last_map(model))).predict_on_batch(images)
    np.testing.assert_allclose(lessons.logits[step % 80], logits, atol=1e-4)
    # With every component kept, the hints are the features, moved, turned and scaled.
    theirs, ours = (np.linalg.norm(x[0] - x[1], axis=-1) for x in (maps, hints.astype("float32")))
    np.testing.assert_allclose(ours / ours.mean(), theirs / theirs.mean(), atol=0.02)


def test_training_starts_on_smaller_pictures_and_spares_frozen_stages(
    teacher, lessons, tmp_path, monkeypatch
):
    phases, stream = [], Lessons.stream
    monkeypatch.setattr(distil, "EPOCH_STEPS", 2)
    monkeypatch.setattr(Lessons, "stream", lambda self, *phase: phases.append(phase) or stream(self, *phase))
    student = distil.distil(teacher.network, lessons, 6, tmp_path, frozen=2)
    assert phases == [(range(4), (96, 96)), (range(4, 6), (128, 128))]
    before = teacher.network.arrays
    changed = {name[:6] for name in before if not np.array_equal(before[name][0], student.arrays[name][0])}
    assert changed == {"stage3", "stage4", "predic"}


@pytest.mark.parametrize(("name", "frozen"), [("resnet18", [2, 2, 1, 0]), ("resnet20", [0, 0, 0, 0])])
def test_only_uncut_stages_before_the_last_two_are_frozen(name, frozen):
    parent = Parent(name, Network(FAMILY[name], {}, None, RULE, 2))
    assert [Student(parent, cut).frozen_stages for cut in CUTS[:4]] == frozen
