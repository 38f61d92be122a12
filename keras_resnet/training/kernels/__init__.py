"""TensorFlow kernels that Keras 3 does not call, and that are much faster without XLA.

They are set on the objects alone: the layers stay stock ones, and so does any saved file.
"""

import keras

from keras_resnet.models.backbone import all_layers
from keras_resnet.training.kernels import strides


def use_fast_kernels(model: keras.Model) -> None:
    """Speed up this model's `fit`. Call it after `compile`. Under XLA and on JAX it gains nothing."""
    for layer in all_layers(model):
        strides.subsample_first(layer)
    if keras.backend.backend() != "tensorflow" or model.jit_compile:
        return
    import tensorflow as tf

    from keras_resnet.training.kernels import convolutions, norms

    on_one_cpu = not tf.distribute.has_strategy() and not tf.config.get_visible_devices("GPU")
    for layer in all_layers(model):
        norms.fuse(layer)
        if on_one_cpu:
            convolutions.multiply_out_gradient(layer)
