"""A model whose answers can be worked out by hand: it names a picture's strongest colour."""

import keras
import numpy as np
import pytest
from PIL import Image

from keras_resnet import Card, ResizeRule, export, save_model

CARD = Card(("red", "green", "blue"), ResizeRule((12, 16), 0.75), ids=("n01", "n02", "n03"))
GAIN = 0.02


@pytest.fixture(scope="session")
def card():
    return CARD


@pytest.fixture(scope="session")
def colour_model():
    def build(activation="softmax", after=(), batch=None):
        image = keras.Input((*CARD.resize.size, 3), batch_size=batch)
        head = keras.layers.Dense(3, activation)
        scores = head(keras.layers.GlobalAveragePooling2D()(image))
        head.set_weights([GAIN * np.eye(3), np.full(3, -2.0)])
        for layer in after:
            scores = layer(scores)
        return keras.Model(image, scores)

    return build


@pytest.fixture(scope="session")
def images():
    generator = np.random.default_rng(0)
    tints = generator.integers(0, 200, (7, 1, 1, 3))
    return (tints + generator.integers(0, 56, (7, *CARD.resize.size, 3))).astype(np.uint8)


@pytest.fixture(scope="session")
def by_hand():
    def probabilities(images):
        powers = np.exp(GAIN * np.mean(images, axis=(1, 2)))
        return powers / powers.sum(axis=1, keepdims=True)

    return probabilities


@pytest.fixture(scope="session")
def files(tmp_path_factory, colour_model):
    """A folder with the model as a run (model.keras) and in each exported form."""
    folder = tmp_path_factory.mktemp("models")
    save_model(colour_model(), folder / "model.keras", CARD)
    export.to_onnx(folder / "model.keras", folder / "model.onnx")
    export.to_tflite(folder / "model.keras", folder / "model.tflite")
    export.to_savedmodel(folder / "model.keras", folder / "savedmodel")
    return folder


@pytest.fixture
def paint(tmp_path):
    """Write a picture of one colour under `tmp_path`."""

    def write(name, colour):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 30), colour).save(path, "PNG")
        return path

    return write
