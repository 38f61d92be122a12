"""Calibration, and "none of these", from the arithmetic to every file."""

import json

import keras
import mediapipe
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from mediapipe.tasks.python import BaseOptions, vision
from PIL import Image
from scipy.special import expit, softmax
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_digits

import keras_resnet
from keras_resnet import Classifier, InputError, Spec, evaluate, export
from keras_resnet.data.batches import TrainingBatches
from keras_resnet.data.images import load_image
from keras_resnet.data.splits import Split
from keras_resnet.tasks import MultiLabel, Regression, SingleLabel
from keras_resnet.tasks.confidence import BINS, calibration_error, error_by_chance
from keras_resnet.training import trainer
from keras_resnet.training.held_back import rows_to_hold_back

SPEC = Spec((1, 1, 1), (16, 32, 64), stem="cifar")
SETTINGS = {
    "recipe": "tricks",
    "epochs": 8,
    "batch_size": 16,
    "augment": "none",
    "flip": False,
    "last_pass": 0.25,
}


def test_the_temperature_and_the_class_shares_are_recovered():
    random, skew = np.random.default_rng(0), np.array([1.0, 0, -1])
    honest = random.normal(0, 2, (4000, 3)) + skew
    labels = (honest + random.gumbel(size=honest.shape)).argmax(axis=1)
    _, scale, shift = SingleLabel().calibration(labels, (honest - 0.6 * skew) / 2, skew, smoothing=0)
    assert [scale, *shift] == pytest.approx([2, *(0.6 * skew)], abs=0.12)


def test_without_held_out_pictures_smoothing_is_undone_and_rare_classes_keep_a_lead():
    skew = np.array([1.0, -1.0])
    _, scale, shift = SingleLabel().calibration(np.empty(0, int), np.empty((0, 2)), skew, smoothing=0.1)
    assert [scale, *shift] == pytest.approx([1.5, -0.5, 0.5], abs=1e-3)


def test_a_few_pictures_without_a_mistake_do_not_make_a_model_certain():
    labels = np.arange(20) % 2
    _, scale, _ = SingleLabel().calibration(labels, logits := 3.0 * np.eye(2)[labels], np.zeros(2), 0.1)
    assert 0.95 < softmax(scale * logits, axis=1).max() < 0.99


def test_each_tag_gets_its_own_shift():
    random = np.random.default_rng(0)
    honest = random.normal(0, 2, (4000, 2))
    labels = np.float32(random.random(honest.shape) < expit(honest))
    task, scale, shift = MultiLabel().calibration(labels, 2 * honest + [1, -1], np.zeros(2), 0)
    assert [scale, *shift] == pytest.approx([0.5, -0.5, 0.5], abs=0.1)
    assert len(task.thresholds) == 2


def test_an_interval_holds_nine_numbers_in_ten():
    random, task = np.random.default_rng(0), Regression((100.0,), (10.0,))
    shares = []
    for _ in range(300):
        errors = random.standard_t(3, (130, 1))
        fitted = task.calibration(100 + errors[:30], np.zeros((30, 1)), np.zeros(1), 0).task
        shares.append(fitted.honesty(100 + errors[30:], np.full((100, 1), 100))["within_interval"])
    assert np.mean(shares) == pytest.approx(0.9, abs=0.015)
    assert not task.calibration(errors[:8], np.zeros((8, 1)), np.zeros(1), 0).task.margins


def test_the_calibration_error_follows_scikit_learns_curve():
    random = np.random.default_rng(1)
    said = random.uniform(0, 1, 3000)
    right = random.random(3000) < said**2
    was, mean_said = calibration_curve(right, said, n_bins=BINS)
    expected = np.average(abs(was - mean_said), weights=np.histogram(said, BINS, (0, 1))[0])
    assert calibration_error(said, right) == pytest.approx(expected)
    assert error_by_chance(said[:100]) > 4 * error_by_chance(said) > 0


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15), st.booleans()), min_size=1, max_size=80))
def test_held_back_pictures_are_new_whole_groups_and_leave_every_class(rows):
    labels, groups, seen = map(np.array, zip(*rows, strict=True))
    held = rows_to_hold_back(Split(labels, labels, labels, groups=groups), seen, seed=0)
    assert not set(groups[held]) & {*np.delete(groups, held), *groups[seen]}
    assert set(np.delete(labels, held)) == set(labels)


def write_digits(folder):
    digits = load_digits(n_class=4)
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        path = folder / ("test" if number % 4 == 0 else "train") / str(label) / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(15 * image)).resize((16, 16)).save(path)
    return folder


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("digits"))


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("strangers"), np.random.default_rng(0)
    pictures = [random.integers(0, 256, (16, 16, 3)) for _ in range(4)]
    pictures += [np.full((16, 16, 3), colour) for colour in (255, 128, (255, 0, 0), (0, 90, 200))]
    for number, pixels in enumerate(pictures):
        Image.fromarray(np.uint8(pixels)).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def trained(digits, tmp_path_factory):
    """The run, the rows of each step, and the steps that had been taken when it was measured."""
    drawn, asked, targets, ask = [], [], TrainingBatches._targets, trainer.Trainer._ask_about_held

    def asking(self):
        asked.append((self._held.rows, int(self._student.optimizer.iterations.numpy())))
        ask(self)

    def drawing(self, rows):
        drawn.append(rows)
        return targets(self, rows)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer.Trainer, "_ask_about_held", asking)
        patch.setattr(TrainingBatches, "_targets", drawing)
        return keras_resnet.train(digits, SPEC, tmp_path_factory.mktemp("run"), **SETTINGS), drawn, asked


@pytest.fixture(scope="module")
def run(trained):
    return trained[0]


@pytest.fixture(scope="module")
def dist(run, digits, tmp_path_factory):
    return export.to_folder(run, tmp_path_factory.mktemp("dist"), int8=digits, float16=True)


def test_it_is_measured_on_pictures_that_it_trains_on_only_afterwards(trained):
    run, drawn, [(held, steps)] = trained
    assert (len(held), steps) == (pytest.approx(54, abs=15), 6 * 33)
    assert not set(held) & set(np.concatenate(drawn[:steps]))
    assert len(set(held) - set(np.concatenate(drawn[steps:]))) <= 1
    assert not run.answers.exists()


def test_the_head_holds_the_calibration(run, digits, tmp_path):
    raw = keras_resnet.train(digits, SPEC, tmp_path, calibrate=False, **SETTINGS).record["result"]
    result = run.record["result"]
    assert result["calibration"]["error"] < min(0.05, raw["calibration"]["error"] / 2)
    assert raw["unknown"] is None
    stock = keras.saving.load_model(run.path / "model.keras")
    picture = next(digits.glob("test/*/*"))
    image = load_image(picture, Classifier(run).card.resize)[None]
    np.testing.assert_allclose(stock(image), Classifier(run).probabilities(picture), atol=1e-5)


def test_strangers_are_unknown_in_every_file_and_own_pictures_are_not(run, dist, digits, strangers):
    own = sorted(digits.glob("test/*/*"))
    for model in (run, *(file.path for file in dist.files)):
        classifier = Classifier(model)
        assert [answer.unknown for answer in classifier.predict(strangers)] == [True] * 8, model
        assert classifier.outputs(own)[1].mean() <= 0.05, model
    assert min(file.unknown_agreement for file in dist.files) > 0.97


def test_the_command_and_the_runners_say_so(dist, digits, strangers, cli, python, project):
    pictures = [min(digits.glob("test/0/*")), strangers[0]]
    for file in dist.files:
        if file.precision == "int8" or file.format == "savedmodel":
            runner = project / "export" / f"run_{file.format.replace('tflite', 'litert')}.py"
            lines = python(runner, file.path, *pictures).stdout.splitlines()
            assert [json.loads(line)["unknown"] for line in lines] == [False, True]
    lines = cli("predict", dist.files[0].path, *pictures, "--json").stdout.splitlines()
    assert [json.loads(line)["unknown"] for line in lines] == [False, True]
    assert cli("predict", dist.files[0].path, *pictures).stdout.count("unknown") == 1


def test_mediapipe_and_servings_default_signature_still_give_the_classes_first(dist, digits, strangers):
    folder, picture = dist.files[0].path.parent, min(digits.glob("test/0/*"))
    for name in ("model.tflite", "model.int8.tflite"):
        options = vision.ImageClassifierOptions(BaseOptions(model_asset_path=str(folder / name)))
        with vision.ImageClassifier.create_from_options(options) as classifier:
            own, stranger = (
                classifier.classify(
                    mediapipe.Image(mediapipe.ImageFormat.SRGB, np.array(Image.open(path).convert("RGB")))
                ).classifications
                for path in (picture, strangers[0])
            )
        assert own[0].categories[0].category_name == "0"
        assert own[1].categories[0].score < 0.5 < stranger[1].categories[0].score
    signatures = tf.saved_model.load(folder / "savedmodel").signatures
    files = tf.constant([strangers[0].read_bytes()])
    assert list(signatures["serving_encoded"](files)) == ["probabilities"]
    assert signatures["encoded_with_unknown"](files)["unknown"] > 0.5


def test_a_model_that_has_changed_no_longer_claims_to_tell(run, strangers, tmp_path):
    model = run.load_model()
    assert export.to_onnx(model, tmp_path / "a.onnx", size=24).unknown_agreement is None
    assert export.to_onnx(model, tmp_path / "b.onnx", unknown=False).unknown_agreement is None
    assert repr(Classifier(model).predict(strangers[0])).startswith("[Unknown([Prediction(")
    model.weights[0].assign(model.weights[0] * 1.5)
    assert Classifier(model).predict(strangers[0])[0].unknown is None


def test_continuing_on_one_class_keeps_the_others_known(run, digits, strangers, tmp_path):
    pictures = sorted(digits.glob("train/0/*"))[:30]
    further = Classifier(keras_resnet.train((pictures, ["0"] * 30), run, tmp_path, epochs=1))
    assert further.outputs(sorted(digits.glob("test/[123]/*")))[1].mean() <= 0.05
    assert further.outputs(strangers)[1].all()


def test_evaluate_writes_the_report_for_any_model_and_replaces_no_other_page(
    run, dist, digits, cli, tmp_path
):
    page = tmp_path / "page.html"
    result = json.loads(cli("evaluate", dist.files[0].path, digits, "--out", page, "--json").stdout)
    assert result["calibration"] == pytest.approx(run.record["result"]["calibration"], abs=2e-3)
    assert f"{result['top1']:.1%}" in page.read_text("utf-8").partition('id="thresholds"')[2]
    evaluate(run, digits, out=page)
    assert [file.name for file in tmp_path.iterdir()] == ["page.html"]
    with pytest.raises(InputError, match="would be lost"):
        evaluate(run, digits, out=run.path / "report.html")


def test_noise_is_unknown_among_varied_photos_too(shared, tmp_path):
    flowers = keras_resnet.open_dataset(shared / "data/flowers")
    few = flowers.train.sample(180, 0)
    run = keras_resnet.train(
        (list(few.sources), few.labels), out=tmp_path / "run", recipe="probe", image_size=64
    )
    random = np.random.default_rng(1)
    noise = [random.integers(0, 256, (side, side, 3), np.uint8) for side in (24, 48, 64, 100) * 5]
    for model in (
        run,
        export.to_tflite(run, tmp_path / "m.tflite", int8=list(few.sources), min_agreement=0.5).path,
    ):
        assert Classifier(model).outputs(noise)[1].all()
        assert Classifier(model).outputs(list(flowers.held_out.sources))[1].mean() <= 0.05
