"""Batch norm in one kernel, where Keras takes a dozen passes over the feature map."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf


def fuse(layer: keras.Layer) -> None:
    if isinstance(layer, keras.layers.BatchNormalization) and _fits_the_kernel(layer):
        vars(layer)["call"] = partial(_fused_call, layer)


def _fits_the_kernel(layer: Any) -> bool:
    usual = layer.scale and layer.center and not layer.synchronized and not getattr(layer, "renorm", False)
    return usual and layer.axis in (-1, 3) and len(layer.input_spec.axes) == 1 and layer.input_spec.ndim == 4


def _fused_call(layer: Any, inputs: Any, training: bool | None = None, mask: None = None) -> Any:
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
