"""The one residual block, and public builders of blocks and stages for the user's own models."""

from typing import Any

import keras

from keras_resnet.errors import InputError, check_choice, positive
from keras_resnet.models.layers import Layers, Tensor
from keras_resnet.models.norms import Norm
from keras_resnet.models.plan import Block, plan_block
from keras_resnet.models.spec import Spec


def apply_block(x: Tensor, block: Block, spec: Spec, layers: Layers) -> Tensor:
    """y = F(x) + shortcut(x). Pre-activation puts each norm and ReLU before its convolution."""
    name, y, projected = block.name, x, x
    for number, conv in enumerate(block.convs, 1):
        last = number == len(block.convs)
        zero = last and spec.zero_init_residual
        if spec.preactivation:
            y = layers.relu(layers.normalise(y, conv.norm), f"{name}_relu{number}")
            projected = y if number == 1 else projected
            # Here a zero gamma would sit before a ReLU and get no gradient, so the kernel starts at zero.
            y = layers.conv(y, conv, zero)
        else:
            y = layers.normalise(layers.conv(y, conv), conv.norm, zero)
            y = y if last else layers.relu(y, f"{name}_relu{number}")
    if block.drop_rate:
        y = layers.plain(keras.layers.Dropout, y, f"{name}_drop", block.drop_rate, (None, 1, 1, 1))
    if block.shortcut != "none":
        shortcut = _shortcut(projected if block.projection else x, block, spec, layers)
        y = layers.plain(keras.layers.Add, [shortcut, y], f"{name}_add")
    return y if spec.preactivation else layers.relu(y, f"{name}_out")


def _shortcut(x: Tensor, block: Block, spec: Spec, layers: Layers) -> Tensor:
    name = f"{block.name}_shortcut"
    if block.shortcut == "pad":
        x = layers.subsample(x, f"{name}_subsample", block.stride) if block.stride > 1 else x
        # Told that channels come first, the stock layer pads the last axis, which is our channels.
        padding = ((0, 0), (0, block.convs[-1].width - x.shape[-1]))
        return layers.plain(keras.layers.ZeroPadding2D, x, f"{name}_pad", padding, "channels_first")
    if block.shortcut == "pool and project":
        # "same" keeps an odd last row and leaves the padding out of the average.
        x = layers.plain(keras.layers.AveragePooling2D, x, f"{name}_pool", 2, block.stride, "same")
    if block.projection:
        x = layers.conv(x, block.projection)
        x = x if spec.preactivation else layers.normalise(x, block.projection.norm)
    return x


def check_feature_map(argument: str, shape: tuple[int | None, ...]) -> None:
    if keras.config.image_data_format() != "channels_last":
        raise InputError("these networks need keras.config.set_image_data_format('channels_last')")
    if len(shape) != 4 or shape[-1] is None:
        raise InputError(
            f"{argument} must be (batch, height, width, channels) with known channels, not {shape}"
        )


def residual_stage(
    x: Tensor,
    width: int,
    blocks: int,
    *,
    stride: int = 1,
    dilation: int = 1,
    norm: Norm = "batch",
    dtype: Any = None,
    name: str | None = None,
    **fields: Any,
) -> Tensor:
    """Apply a row of residual blocks to a Keras tensor; the first one strides.

    `fields` are those of `Spec`, such as `bottleneck`, `variant`, `shortcut` and `groups`.
    A bottleneck's output is four times `width`. After the last "v2" stage, add a norm and a ReLU.
    """
    check_feature_map("x", tuple(x.shape))
    check_choice("stride", stride, (1, 2))
    if positive("dilation", dilation) > 1 and stride > 1:
        raise InputError("dilation takes the place of a stride; set stride or dilation to 1")
    spec = Spec.from_dict({**fields, "blocks": (blocks,), "widths": (positive("width", width),)})
    name = name or f"residual{keras.backend.get_uid('residual')}"
    for index in range(blocks):
        step = stride if index == 0 else 1
        block = plan_block(spec, (0, index), f"{name}_block{index + 1}", x.shape[-1], step, dilation)
        x = apply_block(x, block, spec, Layers(norm, dtype))
    return x


def residual_block(x: Tensor, width: int, **options: Any) -> Tensor:
    """Apply one residual block to a Keras tensor. It takes the keywords of `residual_stage`."""
    return residual_stage(x, width, 1, **options)
