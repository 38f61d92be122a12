"""Class activation maps (Zhou et al. 2016): where in a picture a class's score comes from."""

from typing import Any

import numpy as np


def has_maps(model: Any) -> bool:
    """Whether it is a Keras model that holds one of our networks whole, head and all."""
    layers = [layer.name for layer in getattr(model, "layers", ())]
    return layers[-2:] == ["avg_pool", "predictions"] and model.inputs[0].shape[-1] == 3


def activation_maps(model: Any, images: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Maps of shape (pictures, k, rows, columns) for `classes` of shape (pictures, k).

    The head is linear after an average, so each map's mean is that class's logit less its bias.
    """
    import keras

    from keras_resnet.models.backbone import last_map

    head = next(layer for layer in reversed(model.layers) if isinstance(layer, keras.layers.Dense))
    body = keras.Model(model.inputs[0], last_map(model))
    features = body.predict_on_batch(images.astype(np.float32))
    return np.einsum("nhwc,cnk->nkhw", features, head.get_weights()[0][:, classes])
