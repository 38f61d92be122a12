import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf

from keras_resnet import Classifier, InputError, ResizeRule
from keras_resnet.inference.runtimes import open_runtime
from keras_resnet.inference.sources import load_keras

FORMS = ["", "model.keras", "model.onnx", "model.tflite", "savedmodel"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_worked_answer_at_any_batch_size(form, files, card, images, by_hand):
    runtime = open_runtime(files / form)
    assert runtime.card == card
    for batch in (images, images[:1], images[2:5].astype(np.float64), images[::-1]):
        np.testing.assert_allclose(runtime(batch), by_hand(batch), atol=1e-5)
    assert runtime(images[:0]).shape == (0, 3)
    with pytest.raises(InputError, match=r"takes batches of shape .*12, 16, 3"):
        runtime(images.transpose(0, 2, 1, 3))


def test_a_fixed_batch_is_padded_and_split(files, tmp_path, colour_model, images, by_hand):
    proto = onnx.load(files / "model.onnx")
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 3
    onnx.save(proto, tmp_path / "three.onnx")
    for model in (tmp_path / "three.onnx", colour_model(batch=3)):
        np.testing.assert_allclose(open_runtime(model)(images), by_hand(images), atol=1e-5)


@pytest.mark.parametrize("dtype", [tf.int8, tf.uint8])
def test_quantised_input_and_output_are_scaled(dtype, tmp_path, colour_model, images, by_hand):
    converter = tf.lite.TFLiteConverter.from_keras_model(colour_model())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    # A wider range than 0-255, so that the input's scale is not 1.
    converter.representative_dataset = lambda: ([np.float32(one[None]) * 1.5 - 60] for one in images)
    converter.inference_input_type = converter.inference_output_type = dtype
    (tmp_path / "int8.tflite").write_bytes(converter.convert())
    runtime = open_runtime(tmp_path / "int8.tflite")
    assert runtime.card is None
    np.testing.assert_allclose(runtime(images), by_hand(images), atol=0.02)


def test_threads_may_share_a_tflite_file(files, images, by_hand):
    runtime, batches = open_runtime(files / "model.tflite"), [images[i % 7 :] for i in range(100)]
    with ThreadPoolExecutor(4) as pool:
        for batch, result in zip(batches, pool.map(runtime, batches), strict=True):
            np.testing.assert_allclose(result, by_hand(batch), atol=1e-5)


@pytest.mark.parametrize(
    ("activation", "after"),
    [
        (None, lambda: []),
        (None, lambda: [keras.layers.Softmax()]),
        (None, lambda: [keras.layers.Activation("softmax")]),
        (None, lambda: [keras.layers.Activation("linear", dtype="float32")]),
        ("softmax", lambda: [keras.layers.Activation("linear", dtype="float32")]),
        ("log_softmax", lambda: []),
    ],
)
def test_softmax_is_applied_exactly_once(activation, after, colour_model, images, by_hand):
    model = colour_model(activation, after())
    nested = keras.Sequential([keras.Input(images.shape[1:]), model])
    for one in (model, nested):
        np.testing.assert_allclose(probabilities(one, images), by_hand(images), atol=1e-5)


def probabilities(model, images):
    return Classifier(model, preprocess=np.asarray, resize=ResizeRule((12, 16), crop=1)).probabilities(images)


@pytest.mark.parametrize("after", ["", "linear"])
def test_independent_scores_are_left_alone(after, colour_model, images):
    model = colour_model("sigmoid", [keras.layers.Activation(after)] if after else [])
    np.testing.assert_allclose(probabilities(model, images), model(images.astype("float32")), atol=1e-6)


def test_a_model_that_is_no_classifier_is_refused():
    body = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(4, 1)])
    with pytest.raises(InputError, match="not a picture classifier"):
        Classifier(body, preprocess=np.asarray)
    with pytest.raises(InputError, match="no known input shape"):
        open_runtime(keras.Sequential([keras.layers.Dense(2)]))
    with pytest.raises(InputError, match="dict is not a Keras model"):
        open_runtime({})


@pytest.mark.parametrize("form", ["model.keras", "model.onnx", "model.tflite", "savedmodel/saved_model.pb"])
def test_a_cut_or_foreign_file_gets_one_line_that_names_it(form, files, tmp_path):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    whole, model = (files / form).read_bytes(), tmp_path / form.split("/")[0]
    cuts = [whole[:length] for length in np.linspace(0, len(whole) - 1, 40, dtype=int)]
    for content in [*cuts, b"<html>404</html>", np.random.default_rng(0).bytes(4096)]:
        (tmp_path / form).write_bytes(content)
        with pytest.raises(InputError, match=model.name) as caught:
            Classifier.load(model)
        assert "\n" not in str(caught.value)


def test_a_keras_file_cannot_run_code(tmp_path):
    marker = str(tmp_path / "ran")
    layer = keras.layers.Lambda(lambda x, path: (open(path, "w").close(), x)[1], arguments={"path": marker})  # noqa: PTH123
    keras.Sequential([keras.Input((3,)), layer]).save(tmp_path / "lambda.keras")
    (tmp_path / "ran").unlink()
    with pytest.raises(InputError, match=r"lambda\.keras"):
        load_keras(tmp_path / "lambda.keras")
    assert not (tmp_path / "ran").exists()


def test_a_card_from_a_later_version_is_refused(tmp_path, colour_model):
    colour_model().save(tmp_path / "later.keras")
    with zipfile.ZipFile(tmp_path / "later.keras", "a") as archive:
        archive.writestr("keras_resnet.json", json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="upgrade"):
        load_keras(tmp_path / "later.keras")


def test_what_is_not_a_model_is_named(files, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text("{}")
    (tmp_path / "dist").mkdir()
    shutil.copy(files / "model.onnx", tmp_path / "dist")
    for model, message in [
        (tmp_path / "absent.onnx", "absent.onnx does not exist"),
        ("absent.tflite", "absent.tflite does not exist"),
        ("resnet51", "resnet51.*resnet50"),
        (tmp_path / "run", "no model yet"),
        (tmp_path / "run/run.json", "is not a model"),
        (tmp_path / "dist", "try .*model.onnx"),
        (files / "model.onnx", "exported file"),
    ]:
        with pytest.raises(InputError, match=message):
            load_keras(model)


def test_jax_gives_the_same_answer_without_tensorflow(files, python, paint, by_hand):
    script = (
        "import sys; sys.modules['tensorflow'] = None; import keras_resnet\n"
        "print(keras_resnet.Classifier.load(sys.argv[1]).probabilities(sys.argv[2]).tolist())"
    )
    done = python("-c", script, files, paint("a.png", (10, 90, 50)), env={"KERAS_BACKEND": "jax"})
    np.testing.assert_allclose(json.loads(done.stdout), by_hand([[[(10, 90, 50)]]]), atol=1e-5)


def test_openvino_gives_the_worked_answer_and_sends_no_report(files, card, images, by_hand, python):
    runtime = open_runtime(files / "model.onnx", runtime="openvino")
    assert runtime.card == card
    np.testing.assert_allclose(runtime(images), by_hand(images), atol=1e-2)  # it may compute in bfloat16
    with pytest.raises(InputError, match="OpenVINO runs ONNX files"):
        Classifier(files / "model.tflite", runtime="openvino")
    program = """
import sys, keras_resnet
keras_resnet.Classifier(sys.argv[1], runtime="openvino")
assert "openvino" in sys.modules and not any(name.startswith("openvino_telemetry") for name in sys.modules)
"""
    python("-c", program, files / "model.onnx", env={"CI": "true"})
