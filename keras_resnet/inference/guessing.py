"""The one place that guesses what the outputs of somebody else's model mean."""

from typing import Any

import numpy as np

from keras_resnet.data.images import noise


def ends_in_logits(model: Any) -> bool:
    """Whether a Keras classifier's output still needs a softmax."""
    import keras

    from keras_resnet.weights.cards import final_layers

    last = next(final_layers(model), None)
    if getattr(last, "activation", None) in (keras.activations.softmax, keras.activations.sigmoid):
        return False
    if type(last) is keras.layers.Dense:
        return True
    # Any other last layer, such as a cast or a reshape, may hide a softmax, so look at what comes out.
    batch, *shape = model.inputs[0].shape
    images = noise((batch or 2, *(n or 64 for n in shape))).astype(np.float32)
    scores = np.asarray(keras.tree.flatten(model.predict_on_batch(images))[0], np.float32)
    # The slack is for bfloat16, which keeps under three digits.
    return not (scores.min() >= 0 and np.allclose(scores.sum(axis=-1), 1, atol=0.02))
