"""Telling logits from probabilities."""

from typing import Any

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def noise(shape: tuple[int, ...]) -> np.ndarray:
    """Pictures to try a model on; the same ones every time."""
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def ends_in_logits(model: Any) -> bool:
    """Whether a Keras classifier's output still needs a softmax."""
    import keras

    last = model
    while isinstance(last, keras.Model) and getattr(last, "outputs", None):
        last = last.outputs[0]._keras_history.operation
    activation = getattr(last, "activation", None)
    if activation in (keras.activations.softmax, keras.activations.sigmoid):
        return False
    if type(last) is keras.layers.Dense:
        return True
    # Any other last layer, such as a cast or a reshape, may hide a softmax, so look at what comes out.
    batch, *shape = model.inputs[0].shape
    images = noise((batch or 2, *(n or 64 for n in shape))).astype(np.float32)
    scores = np.asarray(keras.tree.flatten(model.predict_on_batch(images))[0], np.float32)
    # The slack is for bfloat16, which keeps under three digits.
    return not (scores.min() >= 0 and np.allclose(scores.sum(axis=-1), 1, atol=0.02))
