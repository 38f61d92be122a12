"""A kernel's gradient as a matrix product, which on small, wide maps is up to three times as fast."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

# With fewer weights at each tap, gathering the windows costs more than the product saves.
FEWEST_WEIGHTS = 256 * 128


def multiply_out_gradient(layer: keras.layers.Conv2D) -> None:
    dense = layer.groups == 1 and layer.dilation_rate == (1, 1)
    if dense and layer.trainable and layer.kernel.shape[2] * layer.filters >= FEWEST_WEIGHTS:
        vars(layer)["convolution_op"] = partial(_convolve, [1, *layer.strides, 1], layer.padding.upper())


def _convolve(strides: list[int], padding: str, inputs: Any, kernel: Any) -> Any:
    @tf.custom_gradient
    def convolution(x: Any, kernel: Any) -> Any:
        def gradients(upstream: Any) -> tuple[Any, Any]:
            of_input = tf.raw_ops.Conv2DBackpropInput(
                input_sizes=tf.shape(x),
                filter=kernel,
                out_backprop=upstream,
                strides=strides,
                padding=padding,
            )
            return of_input, _of_kernel(x, upstream, kernel.shape, strides, padding)

        return tf.nn.conv2d(x, kernel, strides, padding), gradients

    return convolution(tf.convert_to_tensor(inputs), tf.convert_to_tensor(kernel))


def _of_kernel(x: Any, upstream: Any, shape: Any, strides: list[int], padding: str) -> Any:
    height, width, inputs, outputs = shape
    pixels = tf.reshape(x, (-1, inputs))
    if (height, width, *strides) != (1, 1, 1, 1, 1, 1):
        # Gathering copies a whole pixel at a time, and slicing one number. Place 0 is the padding.
        places = tf.reshape(tf.range(tf.shape(pixels)[0]) + 1, [*tf.unstack(tf.shape(x)[:3]), 1])
        windows = tf.image.extract_patches(places, (1, height, width, 1), strides, (1, 1, 1, 1), padding)
        pixels = tf.gather(tf.concat([tf.zeros((1, inputs), x.dtype), pixels], 0), windows)
    patches = tf.reshape(pixels, (-1, height * width * inputs))
    return tf.reshape(tf.matmul(patches, tf.reshape(upstream, (-1, outputs)), transpose_a=True), shape)
