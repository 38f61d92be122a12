import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import keras_resnet
from keras_resnet import Card, ResizeRule, Spec

DIGITS = ("zero", "one", "two", "three", "four")
RULE = ResizeRule((32, 32), 1.0)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def digits():
    """Real pictures that need no download, tinted so that the order of channels matters."""
    found = load_digits(n_class=len(DIGITS))
    grey = tf.image.resize(found.images[..., None] / 16, RULE.size).numpy()
    return np.uint8(grey * [230, 180, 90] + [10, 40, 70])[:500], found.target[:500]


@pytest.fixture(scope="session")
def lively():
    """Give a new model's norms the kind of values that training would, so that folding them shows."""

    def stir(model):
        random = np.random.default_rng(0)
        for weight in model.weights:
            if weight.name in ("gamma", "moving_variance"):
                weight.assign(random.uniform(0.6, 1.4, weight.shape))
            elif weight.name in ("beta", "moving_mean", "bias"):
                weight.assign(random.normal(0, 0.2, weight.shape))
        return model

    return stir


@pytest.fixture(scope="session")
def fit_head(digits):
    """Train a model's last dense layer on the digits, which is quicker than `fit` and always converges."""

    def fit(model, images=digits[0]):
        head = [layer for layer in model.layers if isinstance(layer, keras.layers.Dense)][-1]
        features = np.float32(
            keras.Model(model.inputs[0], head.input)(np.float32(images[:300]), training=False)
        )
        scale = np.sqrt(features.var(axis=0).sum())
        fitted = LogisticRegression(C=30, max_iter=500).fit(
            (features - features.mean(0)) / scale, digits[1][:300]
        )
        kernel = fitted.coef_.T / scale
        head.set_weights([kernel, fitted.intercept_ - features.mean(0) @ kernel])
        return model

    return fit


@pytest.fixture(scope="session")
def tiny(lively):
    def build(**options):
        spec = Spec(blocks=(1, 1), widths=(16, 32))
        options = {"input_shape": (*RULE.size, 3), "classes": len(DIGITS), "weights": None} | options
        return lively(keras_resnet.ResNet(spec, **options))

    return build


@pytest.fixture(scope="session")
def trained(tiny, fit_head):
    keras.utils.set_random_seed(0)
    return fit_head(tiny())


@pytest.fixture(scope="session")
def model_file(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "digits.keras"
    keras_resnet.save_model(trained, path, Card(DIGITS, RULE))
    return path


@pytest.fixture(scope="session")
def photos(digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for index, (image, label) in enumerate(zip(*digits, strict=True)):
        path = folder / ("train" if index < 300 else "val") / DIGITS[label] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return folder


@pytest.fixture(scope="session")
def exported(cli, model_file, photos, tmp_path_factory):
    """The folder that the command writes with everything switched on, and the finished process."""
    out = tmp_path_factory.mktemp("exported") / "dist"
    return out, cli("export", model_file, "--out", out, "--int8", photos, "--float16")


@pytest.fixture(scope="session")
def run_file():
    """Run a file in its runtime, through none of the package's code."""

    def run(path, images):
        images = np.float32(images)
        if path.suffix == ".onnx":
            session = onnxruntime.InferenceSession(path)
            names = [output.name for output in session.get_outputs()]
            return dict(zip(names, session.run(names, {"image": images}), strict=True))
        if path.suffix == ".tflite":
            runner = Interpreter(str(path)).get_signature_runner()
            dtype = runner.get_input_details()["image"]["dtype"]
            rows = [runner(image=image[None].astype(dtype)) for image in images]
            found = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
            return {name: x / 256 if x.dtype == np.uint8 else x for name, x in found.items()}
        loaded = tf.saved_model.load(path)
        return {name: x.numpy() for name, x in loaded.signatures["serving_default"](image=images).items()}

    return run
