"""Models that the package did not build, or not all of."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import applications, layers

from keras_resnet import Classifier, InputError, export

NAMES = list("abcde")


def around(body, **head):
    image = keras.Input((32, 32, 3))
    x = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.2), layers.RandomContrast(0.3)])(image)
    x = layers.Dropout(0.5)(layers.GlobalAveragePooling2D()(body(x)))
    return keras.Model(image, layers.Dense(5, **head)(x))


def state(model):
    flags = [(layer.trainable, layer.dtype_policy.name) for layer in model._flatten_layers()]
    return model.to_json(), flags, [variable.numpy().tobytes() for variable in model.variables]


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_a_nested_body_with_augmentation(policy, tiny, fit_head, digits, run_file, tmp_path):
    plain = fit_head(around(tiny(include_top=False, classes=None)))
    keras.config.set_dtype_policy(policy)
    try:
        model = around(tiny(include_top=False, classes=None))
        model.set_weights(plain.get_weights())
        model.compile("adam", "sparse_categorical_crossentropy")
        before = state(model)
        report = export.to_folder(
            model, tmp_path, int8=digits[0][:200], labels=NAMES, min_agreement=0.93, activation="softmax"
        )
        assert state(model) == before
        assert keras.config.dtype_policy().name == policy
    finally:
        keras.config.set_dtype_policy("float32")
    images = digits[0][300:]
    expected = keras.ops.softmax(plain(images, training=False)).numpy()  # the model ends in logits
    for file in report.files:
        found = run_file(file.path, images)["probabilities"]
        if file.precision == "float32":
            np.testing.assert_allclose(found, expected, atol=1e-4)
        assert np.mean(found.argmax(axis=1) == expected.argmax(axis=1)) > 0.9
    assert Classifier.load(tmp_path / "model.onnx").labels == tuple(NAMES)


def test_a_file_that_keras_alone_saved_at_another_size(tiny, run_file, tmp_path):
    body = tiny(include_top=False, classes=None)
    model = around(body, activation="softmax")
    model.save(tmp_path / "m.keras")
    export.to_onnx(tmp_path / "m.keras", tmp_path / "m.onnx", size=(48, 64))
    free = tiny(include_top=False, classes=None, input_shape=(None, None, 3))
    free.set_weights(body.get_weights())
    images = np.random.default_rng(0).uniform(0, 255, (2, 48, 64, 3))
    expected = model.layers[-1](keras.ops.mean(free(images), axis=(1, 2)))
    np.testing.assert_allclose(run_file(tmp_path / "m.onnx", images)["probabilities"], expected, atol=1e-4)


def test_a_subclassed_model_with_one_output(tiny, digits, run_file, tmp_path):
    class Binary(keras.Model):
        def __init__(self):
            super().__init__()
            self.body, self.head = tiny(include_top=False, classes=None), layers.Dense(1)

        def call(self, image):
            return self.head(keras.ops.reshape(self.body(image), (keras.ops.shape(image)[0], -1)) / 20)

    model, images = Binary(), np.float32(digits[0][:3])
    expected = keras.ops.sigmoid(model(images))
    for file in export.to_folder(model, tmp_path, size=32, activation="sigmoid").files:
        np.testing.assert_allclose(run_file(file.path, images)["probabilities"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("build", "preprocess", "module"),
    [
        (applications.ResNet50, "caffe", applications.resnet),
        (applications.ResNet50V2, "tf", applications.resnet_v2),
        (applications.MobileNetV3Small, "none", applications.mobilenet_v3),
    ],
    ids=["ResNet50", "ResNet50V2", "MobileNetV3"],
)
def test_keras_applications(build, preprocess, module, fit_head, digits, run_file, tmp_path):
    body = build(weights=None, include_top=False, input_shape=(32, 32, 3), pooling="avg")
    model = keras.Model(body.input, layers.Dense(5, "softmax")(body.output))
    ready = module.preprocess_input(np.float32(digits[0]))
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            # An untrained deep network is chaotic unless its branches are small and its units mostly on.
            layer.beta.assign(np.ones(layer.beta.shape))
            layer.gamma.assign(np.full(layer.gamma.shape, 0.2 if "_3_bn" in layer.name else 0.6))
    model(ready[:100], training=True)
    expected = fit_head(model, ready)(ready[300:340]).numpy()
    options = {"preprocess": preprocess, "calibration_pictures": 40, "min_agreement": 0.9}
    for file in export.to_folder(model, tmp_path, int8=digits[0][:100], **options).files:
        found = run_file(file.path, digits[0][300:340])["probabilities"]
        if file.precision == "float32":
            np.testing.assert_allclose(found, expected, atol=1e-4)
        assert np.mean(found.argmax(axis=1) == expected.argmax(axis=1)) >= 0.85
        assert not {"BatchNormalization", "STRIDED_SLICE", "DEQUANTIZE"} & set(file.operators)
    assert ("HARD_SWISH" in file.operators) == (preprocess == "none")


def small(*middle):
    stack = [layers.Conv2D(4, 3, activation="relu"), *middle, layers.GlobalAveragePooling2D()]
    return keras.Sequential([keras.Input((16, 16, 3)), *stack, layers.Dense(5, "softmax")])


def test_an_unknown_input_range_is_never_guessed(digits, run_file, tmp_path, capsys):
    model, images = small(), np.random.default_rng(0).random((2, 16, 16, 3))
    export.to_onnx(model, tmp_path / "m.onnx")
    assert "input range" in capsys.readouterr().err
    np.testing.assert_allclose(
        run_file(tmp_path / "m.onnx", images)["probabilities"], model(images), atol=1e-5
    )
    with pytest.raises(InputError):
        Classifier.load(tmp_path / "m.onnx")
    with pytest.raises(InputError, match="--preprocess"):
        export.to_onnx(model, tmp_path / "int8.onnx", int8=digits[0])


@pytest.mark.parametrize(
    ("preprocess", "by_hand"),
    [
        ("unit", lambda x: x / 255),
        ("torch", lambda x: (x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        (lambda x: keras.ops.sqrt(x) - 8, lambda x: np.sqrt(x) - 8),
    ],
)
def test_named_preprocessing_goes_into_the_file(preprocess, by_hand, run_file, tmp_path):
    model, images = small(), np.random.default_rng(0).uniform(0, 255, (2, 16, 16, 3))
    export.to_onnx(model, tmp_path / "m.onnx", preprocess=preprocess)
    found = run_file(tmp_path / "m.onnx", images)["probabilities"]
    np.testing.assert_allclose(found, model(by_hand(images)), atol=1e-5)


@pytest.mark.parametrize(("write", "name"), [(export.to_onnx, "m.onnx"), (export.to_tflite, "m.tflite")])
def test_an_operator_that_the_format_lacks_is_named(write, name, tmp_path):
    model = small(layers.Lambda(lambda x: tf.math.digamma(x + 1), output_shape=lambda shape: shape))
    with pytest.raises(InputError, match="Digamma"):
        write(model, tmp_path / name, preprocess="unit")
    assert not list(tmp_path.iterdir())


def test_a_model_that_stays_random_is_refused(tmp_path):
    class AlwaysOn(layers.Dropout):
        def call(self, x):
            return super().call(x, training=True)

    with pytest.raises(InputError, match="random numbers"):
        export.to_onnx(small(AlwaysOn(0.5)), tmp_path / "m.onnx")


def test_zeros_before_a_max_pool_are_written_so_that_older_onnx_runtimes_keep_them(tmp_path):
    steps = [layers.Rescaling(-1.0), layers.ZeroPadding2D(1), layers.MaxPooling2D(3, 2)]
    export.to_onnx(keras.Sequential([keras.Input((8, 8, 3)), *steps]), tmp_path / "model.onnx")
    graph = onnx.load(tmp_path / "model.onnx").graph
    constants = {one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer}
    (pad,) = (node for node in graph.node if node.op_type == "Pad")
    assert 0 < constants[pad.input[2]] < 1e-20
