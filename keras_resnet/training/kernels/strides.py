"""A way around oneDNN's fault in strided 1×1 convolutions of few channels (its issue 6035).

It gives their kernels a wrong gradient and writes past its buffer, in TensorFlow and PyTorch alike.
"""

from functools import partial
from typing import Any

import keras

from keras_resnet.environment import processor_has

CHANNEL_BLOCK = 16 if processor_has("avx512f") else 8


def subsample_first(layer: keras.layers.Conv2D) -> None:
    if layer.kernel_size == (1, 1) and layer.strides != (1, 1) and layer.kernel.shape[2] < CHANNEL_BLOCK:
        vars(layer)["convolution_op"] = partial(_convolve, *layer.strides)


def _convolve(rows: int, columns: int, inputs: Any, kernel: Any) -> Any:
    return keras.ops.conv(inputs[:, ::rows, ::columns], kernel, data_format="channels_last")
