"""A file returns what its model returns, whatever that is."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import applications, layers

from keras_resnet import Classifier, InputError, ResizeRule, ResNet, Spec, export
from keras_resnet.card import parse_labels
from keras_resnet.export import verify

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3)).astype(np.float32)
ACTIVATIONS = sorted(
    name
    for name in dir(keras.activations)
    if name[0] != "_" and name not in ("get", "serialize", "deserialize")
)
FAMILIES = {
    **dict.fromkeys(("ConvNeXtTiny", "EfficientNetB0", "EfficientNetV2B0", "MobileNet", "MobileNetV2"), 32),
    **{
        "DenseNet121": 32,
        "NASNetMobile": 32,
        "VGG16": 32,
        "InceptionResNetV2": 75,
        "InceptionV3": 75,
        "Xception": 71,
    },
}  # test_foreign_models.py has the ResNets and MobileNetV3


@pytest.fixture
def headed(tiny):
    def build(*head):
        body = tiny(include_top=False, classes=None, pooling="avg")
        return keras.Sequential([keras.Input((32, 32, 3)), body, *head])

    return build


@pytest.mark.parametrize(
    ("head", "output"),
    [
        (lambda: [layers.Dense(1, bias_initializer=keras.initializers.Constant(37.6))], "values"),
        (lambda: [layers.Dense(4, bias_initializer=keras.initializers.Constant(100))], "outputs"),
        (lambda: [layers.Dense(8), layers.UnitNormalization()], "features"),
        (lambda: [layers.Dense(3, "sigmoid"), layers.Activation("linear")], "probabilities"),
    ],
    ids=["a number", "a box", "an embedding", "tags"],
)
def test_no_activation_is_added(head, output, headed, run_file, tmp_path):
    model = headed(*head())
    for file in export.to_folder(model, tmp_path).files:
        np.testing.assert_allclose(run_file(file.path, IMAGES)[output], model(IMAGES), rtol=1e-4, atol=1e-4)


def test_logits_stay_logits_in_the_file_and_its_card_says_so(headed, run_file, tmp_path):
    model = headed(layers.Dense(3))
    path = export.to_onnx(model, tmp_path / "m.onnx", labels=list("abc"), resize=ResizeRule((32, 32), 1)).path
    np.testing.assert_allclose(run_file(path, IMAGES)["outputs"], model(IMAGES), atol=1e-4)
    np.testing.assert_allclose(
        Classifier(path).probabilities(IMAGES), tf.nn.softmax(model(IMAGES)), atol=1e-4
    )


@pytest.mark.parametrize(
    ("loss", "task"), [("mse", "regression"), (keras.losses.BinaryCrossentropy(True), "multilabel")]
)
def test_the_loss_tells_what_the_outputs_mean_through_a_saved_file(loss, task, headed, tmp_path):
    model = headed(layers.Dense(4))
    model.compile("adam", loss)
    model.save(tmp_path / "m.keras")
    path = export.to_onnx(tmp_path / "m.keras", tmp_path / "m.onnx").path
    assert {Classifier(one).card.task.name for one in (model, tmp_path / "m.keras", path)} == {task}


def test_one_sigmoid_is_two_classes(headed, digits, tmp_path):
    model, options = (
        headed(layers.Dense(1, "sigmoid")),
        {"labels": ["cat", "dog"], "resize": ResizeRule((32, 32), 1)},
    )
    dog = model(IMAGES).numpy()
    file = export.to_tflite(model, tmp_path / "m.tflite", **options)
    for classifier in (Classifier(model, **options), Classifier(file.path)):
        assert classifier.labels == ("cat", "dog")
        np.testing.assert_allclose(classifier.probabilities(IMAGES), np.hstack([1 - dog, dog]), atol=1e-4)


@pytest.mark.parametrize("channels", [1, 2, 4, 13])
def test_a_classifier_with_other_than_three_channels(channels, tiny, run_file, tmp_path):
    model, images = tiny(input_shape=(32, 32, channels)), np.resize(IMAGES, (2, 32, 32, channels))
    for file in export.to_folder(model, tmp_path).files:
        np.testing.assert_allclose(run_file(file.path, images)["probabilities"], model(images), atol=1e-4)


def test_every_activation(run_file, tmp_path):
    image = keras.Input((4, 4, 3))
    x = layers.Flatten()(layers.Rescaling(1 / 40, -3)(image))
    arguments = {"threshold": (0.5, -1.0)}
    outputs = {
        name: layers.Lambda(
            lambda x, name=name: getattr(keras.activations, name)(x, *arguments.get(name, ())), name=name
        )(layers.Dense(6)(x))
        for name in ACTIVATIONS
    }
    model, images = keras.Model(image, outputs), IMAGES[:, :4, :4]
    assert {"swish", "gelu", "mish", "sparsemax"} <= set(ACTIVATIONS)
    for file in export.to_folder(model, tmp_path).files:
        found = run_file(file.path, images)
        for name, expected in model(images).items():
            np.testing.assert_allclose(
                found[name], expected, rtol=1e-4, atol=1e-4, err_msg=f"{name} in {file.format}"
            )


@pytest.mark.parametrize("activation", ["swish", "gelu"])
def test_int8_with_a_smooth_activation(activation, fit_head, digits, tmp_path):
    stack = [layers.Rescaling(1 / 64), layers.Conv2D(8, 5, 4, activation=activation), layers.Flatten()]
    model = fit_head(keras.Sequential([keras.Input((32, 32, 3)), *stack, layers.Dense(5, "softmax")]))
    report = export.to_folder(model, tmp_path, int8=digits[0][:200], preprocess="none")
    assert min(file.agreement for file in report.files) >= 0.97


@pytest.mark.parametrize("name", FAMILIES)
def test_a_member_of_each_keras_applications_family(name, lively, run_file, tmp_path):
    side = FAMILIES[name]
    model = lively(
        getattr(applications, name)(
            weights=None, include_top=False, input_shape=(side, side, 3), pooling="avg"
        )
    )
    model = keras.Model(model.input, layers.Dense(3, "softmax")(layers.UnitNormalization()(model.output)))
    images = np.resize(IMAGES, (2, side, side, 3))
    for file in export.to_folder(model, tmp_path, formats=["onnx", "tflite"], preprocess="unit").files:
        np.testing.assert_allclose(
            run_file(file.path, images)["probabilities"], model(images / 255), atol=1e-4
        )


@pytest.mark.parametrize("preprocess", ["torch", "unit", "tf", "caffe", lambda x: x / 255])
def test_normalising_our_own_model_again_is_refused(preprocess, trained, tmp_path):
    with pytest.raises(InputError, match="normalise twice"):
        export.to_onnx(trained, tmp_path / "m.onnx", preprocess=preprocess)


def test_labels_as_a_dict_go_by_their_indices(trained, tmp_path):
    for labels in (
        {"e": 4, "a": 0, "c": 2, "b": 1, "d": 3},
        {"4": "e", "0": "a", "2": "c", "1": "b", "3": "d"},
    ):
        assert Classifier(trained, labels=labels).labels == tuple("abcde")
    assert Classifier(export.to_onnx(trained, tmp_path / "m.onnx", labels=labels).path).labels == tuple(
        "abcde"
    )


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0 cat\n1 big dog\n", ["cat", "big dog"]),
        ("1 b\n0 a", ["a", "b"]),
        ("1 euro\n2 euro", ["1 euro", "2 euro"]),
        ("0\n1", ["0", "1"]),
    ],
)
def test_numbered_lines_of_labels(text, labels):
    assert parse_labels(text) == labels


def test_the_check_is_not_against_a_gpus_rounded_answer(trained, tmp_path, monkeypatch):
    in_batches = verify._in_batches

    def on_ampere(run, *arguments, **options):
        rounded = tf.config.experimental.tensor_float_32_execution_enabled() and not hasattr(run, "__self__")
        return {name: x + 5e-4 * rounded for name, x in in_batches(run, *arguments, **options).items()}

    monkeypatch.setattr(verify, "_in_batches", on_ampere)
    assert export.to_onnx(trained, tmp_path / "m.onnx").max_difference < 1e-4
    assert tf.config.experimental.tensor_float_32_execution_enabled()


def test_a_custom_layer_is_not_called_damage(tmp_path):
    class Twice(layers.Layer):
        def call(self, x):
            return 2 * x

    keras.Sequential([keras.Input((8, 8, 3)), Twice()]).save(tmp_path / "m.keras")
    with pytest.raises(InputError, match=r"needs your own code, Twice.*custom_objects"):
        export.to_onnx(tmp_path / "m.keras", tmp_path / "m.onnx")


def test_a_model_that_is_very_sure_of_absent_tags_passes_its_check_and_keeps_their_order(digits, tmp_path):
    body = ResNet(Spec((1,), (4,), stem="cifar"), include_top=False, pooling="avg")
    head = keras.layers.Dense(4, "sigmoid", kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((8, 8, 3)), body, head])
    head.bias.assign(np.float32([-40, -17, -12, 3]))
    assert export.to_onnx(model, tmp_path / "m.onnx").max_difference < 1e-6
    head.kernel.assign(np.eye(4, dtype="float32"))
    file = export.to_tflite(model, tmp_path / "m.tflite", int8=digits[0][:40])
    assert (np.diff(Classifier(file.path).probabilities(digits[0][:1])[0, 1:]) > 0).all()
