"""Stem, stages and head, put together."""

from typing import Any

import keras

from keras_resnet.models.blocks import apply_block
from keras_resnet.models.layers import HEAD, Layers, Tensor
from keras_resnet.models.plan import Block, final_norm, plan_stages, plan_stem
from keras_resnet.models.scaling import Scaling
from keras_resnet.models.spec import Spec
from keras_resnet.models.stamp import Stamp

# Keras walks a graph by recursion, when it builds and when it loads, and Python allows 1,000 frames.
# Networks that would come close, such as ResNet-1202, hold their blocks in nested models.
_LONGEST_WALK = 700
_NESTED_BLOCKS = 50


def apply_scaling(x: Tensor, scaling: Scaling, stamp: Stamp) -> Tensor:
    scale, offset = scaling.affine()
    return keras.layers.Rescaling(scale.tolist(), offset.tolist(), name=stamp.layer_name, dtype="float32")(x)


def apply_body(x: Tensor, spec: Spec, layers: Layers, output_stride: int | None = None) -> Tensor:
    stages = plan_stages(spec, output_stride)
    x = _stem(x, spec, layers)
    nest = sum(_walk_length(block) for stage in stages for block in stage) > _LONGEST_WALK
    for first, *rest in stages:
        x = apply_block(x, first, spec, layers)
        # A stage's first and last blocks stay at the top level, where `feature_levels` looks for them.
        while nest and len(rest) > 1:
            count = min(_NESTED_BLOCKS, len(rest) - 1)
            x, rest = _nested(x, rest[:count], spec, layers), rest[count:]
        for block in rest:
            x = apply_block(x, block, spec, layers)
    if spec.preactivation:
        x = layers.relu(layers.normalise(x, final_norm(spec)), f"stage{len(stages)}_out")
    return x


def _walk_length(block: Block) -> int:
    """The most layers that Keras passes in a row here. It follows the shortcut first."""
    return {"none": 3 * len(block.convs), "identity": 2}.get(block.shortcut, 5)


def _nested(x: Tensor, blocks: list[Block], spec: Spec, layers: Layers) -> Tensor:
    name = f"{blocks[0].name}_and_{len(blocks) - 1}_more"
    y = inputs = keras.Input(x.shape[1:], dtype=x.dtype, name=f"{name}_input")
    for block in blocks:
        y = apply_block(y, block, spec, layers)
    return keras.Model(inputs, y, name=name)(x)


def _stem(x: Tensor, spec: Spec, layers: Layers) -> Tensor:
    for number, conv in enumerate(plan_stem(spec, x.shape[-1]), 1):
        x = layers.conv(x, conv)
        if not spec.preactivation:
            x = layers.relu(layers.normalise(x, conv.norm), f"stem_relu{number}")
    if spec.stem == "cifar":
        return x
    if spec.preactivation:
        # Zero padding would beat negative values, and "same" is only centred at stride 1.
        x = layers.plain(keras.layers.MaxPooling2D, x, "stem_pool", 3, 1, "same")
        return layers.subsample(x, "stem_pool_subsample", 2)
    x = layers.plain(keras.layers.ZeroPadding2D, x, "stem_pool_pad", 1)
    return layers.plain(keras.layers.MaxPooling2D, x, "stem_pool", 3, 2)


def apply_pooling(x: Tensor, pooling: str | None) -> Tensor:
    """Pool or not; either way the result is float32."""
    if pooling == "avg":
        return keras.layers.GlobalAveragePooling2D(name="avg_pool", dtype="float32")(x)
    if pooling == "max":
        return keras.layers.GlobalMaxPooling2D(name="max_pool", dtype="float32")(x)
    return x if x.dtype == "float32" else as_float32(x, "features")


def apply_head(x: Tensor, classes: int, activation: Any, layers: Layers) -> Tensor:
    dense = keras.layers.Dense(classes, activation=activation, name=HEAD, dtype="float32")
    return layers.weighted(dense, apply_pooling(x, "avg"))


def as_float32(x: Tensor, name: str) -> Tensor:
    return keras.layers.Activation("linear", name=name, dtype="float32")(x)
