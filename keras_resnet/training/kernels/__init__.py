"""Kernels that Keras 3 does not call: faster ones for TensorFlow without XLA, and one that avoids a fault.

They are set on the objects alone: the layers stay stock ones, and so does any saved file.
"""

import keras

from keras_resnet.models.backbone import all_layers
from keras_resnet.training.kernels import strides


def use_fast_kernels(model: keras.Model) -> None:
    """Speed up this model's `fit`. Call it after `compile`. Under XLA and on JAX it gains nothing."""
    layers = list(all_layers(model))
    stock_convolutions = [
        layer
        for layer in layers
        if type(layer) is keras.layers.Conv2D and layer.data_format == "channels_last"
    ]
    for layer in stock_convolutions:
        strides.subsample_first(layer)
    if keras.backend.backend() != "tensorflow" or model.jit_compile:
        return
    import tensorflow as tf

    from keras_resnet.training.kernels import convolutions, norms

    for layer in layers:
        norms.fuse(layer)
    if not tf.distribute.has_strategy() and not tf.config.get_visible_devices("GPU"):
        for layer in stock_convolutions:
            convolutions.multiply_out_gradient(layer)
