"""TensorFlow's fused batch-norm kernel, which Keras 3 does not call and which is much faster on a CPU."""

from functools import partial
from typing import Any

import keras


def fuse_norms(model: keras.Model) -> None:
    """Speed up this model object. Its layers stay stock ones, and so does any file saved from it."""
    if keras.backend.backend() != "tensorflow":
        return
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            fuse_norms(layer)
        elif isinstance(layer, keras.layers.BatchNormalization) and _fits_the_kernel(layer):
            vars(layer)["call"] = partial(_fused_call, layer)


def _fits_the_kernel(layer: Any) -> bool:
    usual = layer.scale and layer.center and not layer.synchronized and not getattr(layer, "renorm", False)
    return usual and layer.axis in (-1, 3) and len(layer.input_spec.axes) == 1 and layer.input_spec.ndim == 4


def _fused_call(layer: Any, inputs: Any, training: bool | None = None, mask: None = None) -> Any:
    import tensorflow as tf

    learning = bool(training and layer.trainable)
    outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=tf.cast(inputs, layer.compute_dtype),
        scale=layer.gamma.value,
        offset=layer.beta.value,
        mean=[] if learning else layer.moving_mean.value,
        variance=[] if learning else layer.moving_variance.value,
        epsilon=layer.epsilon,
        is_training=learning,
    )
    if learning:
        # The kernel returns the unbiased variance, and Keras keeps the biased one.
        values = tf.cast(tf.reduce_prod(tf.shape(inputs)[:3]), tf.float32)
        for moving, seen in ((layer.moving_mean, mean), (layer.moving_variance, variance * (1 - 1 / values))):
            moving.assign(moving * layer.momentum + seen * (1 - layer.momentum))
    return outputs
