"""Applies stock layers with the papers' padding and initialisation, or with weights that are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import keras

from keras_resnet.errors import InputError
from keras_resnet.models.norms import Norm, make_norm
from keras_resnet.models.plan import Conv

Tensor = Any
HEAD = "predictions"


class Stored(NamedTuple):
    label: str  # its name in the file that it came from
    value: Any


class WeightMismatch(InputError):
    """The given weights are not this network's."""


@dataclass
class Layers:
    norm: Norm = "batch"
    dtype: Any = None
    # By layer name, in the order of the layer's variables. Only the head may be left out.
    given: Mapping[str, Sequence[Stored]] | None = None
    used: set[str] = field(default_factory=set)

    def conv(self, x: Tensor, conv: Conv, zero: bool = False) -> Tensor:
        # At stride 2 "same" pads unevenly, which would shift the picture by a pixel against PyTorch.
        if conv.stride > 1 and conv.kernel > 1:
            x = self.plain(keras.layers.ZeroPadding2D, x, f"{conv.name}_pad", conv.kernel // 2)
        # A new initializer each time, because a shared one repeats its numbers.
        he = keras.initializers.VarianceScaling(2.0, "fan_out", "untruncated_normal")
        layer = keras.layers.Conv2D(
            conv.width,
            conv.kernel,
            strides=conv.stride,
            padding="same" if conv.stride == 1 else "valid",
            dilation_rate=conv.dilation,
            groups=conv.groups,
            use_bias=False,
            kernel_initializer="zeros" if zero else he,
            name=conv.name,
            dtype=self.dtype,
        )
        return self.weighted(layer, x)

    def normalise(self, x: Tensor, name: str, zero: bool = False) -> Tensor:
        layer = make_norm(self.norm, x.shape[-1], name, self.dtype)
        if zero:
            if not hasattr(layer, "gamma_initializer") or not getattr(layer, "scale", True):
                raise InputError("zero_init_residual needs a norm with a scale (gamma); change one of them")
            layer.gamma_initializer = keras.initializers.Zeros()
        return self.weighted(layer, x)

    def relu(self, x: Tensor, name: str) -> Tensor:
        return self.plain(keras.layers.ReLU, x, name)

    def subsample(self, x: Tensor, name: str, stride: int) -> Tensor:
        return self.plain(keras.layers.MaxPooling2D, x, name, 1, stride)

    def plain(self, kind: type, x: Tensor, name: str, *arguments: Any) -> Tensor:
        return kind(*arguments, name=name, dtype=self.dtype)(x)

    def weighted(self, layer: keras.Layer, x: Tensor) -> Tensor:
        """Apply a layer. Its variables start at the given values, so none is drawn only to be replaced."""
        if self.given is None or (layer.name == HEAD and HEAD not in self.given):
            return layer(x)
        waiting = list(self.given.get(layer.name, ()))
        add_weight = layer.add_weight

        def add_given(*, shape: Sequence[int], name: str, **options: Any) -> keras.Variable:
            if not waiting:
                raise WeightMismatch(f"it has no {name} for the layer {layer.name}")
            label, value = waiting.pop(0)
            if value.shape != tuple(shape):
                raise WeightMismatch(
                    f"its {label} has shape {value.shape} where {layer.name} needs {tuple(shape)}"
                )
            return add_weight(shape=shape, name=name, **options | {"initializer": lambda *_, **__: value})

        vars(layer)["add_weight"] = add_given
        try:
            x = layer(x)
        finally:
            del vars(layer)["add_weight"]
        if waiting:
            raise WeightMismatch(f"its {waiting[0].label} has no place in the layer {layer.name}")
        self.used.add(layer.name)
        return x

    def check_all_used(self) -> None:
        if extra := [name for name in self.given or () if name not in self.used]:
            raise WeightMismatch(f"it has {len(extra)} layers that the network lacks, such as {extra[0]}")
