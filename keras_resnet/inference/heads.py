"""Telling logits from probabilities."""

from typing import Any

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def are_probabilities(scores: np.ndarray) -> bool:
    # The slack is for bfloat16, which keeps under three digits.
    return bool((scores >= 0).all() and np.allclose(scores.sum(axis=-1), 1, atol=0.02))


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
    noise = np.random.default_rng(0).uniform(0, 255, (batch or 2, *(n or 64 for n in shape)))
    (scores,) = keras.tree.flatten(model.predict_on_batch(noise.astype(np.float32)))
    return not are_probabilities(np.asarray(scores, np.float32))
