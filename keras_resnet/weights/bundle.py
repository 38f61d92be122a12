"""Weights read from a file, with what must be known to use them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_resnet.card import Card
from keras_resnet.models.layers import HEAD, Stored
from keras_resnet.models.scaling import Scaling
from keras_resnet.resize_rule import ResizeRule

FIRST_CONV, FIRST_NORM = "stem_conv1", "stem_norm1"


@dataclass(frozen=True)
class Bundle:
    layers: dict[str, list[Stored]]  # under our layer names, in Keras's order and layout
    scaling: Scaling
    resize: ResizeRule | None = None
    imagenet_head: bool = False
    activation: Any = "softmax"  # the head's; None where the file does not say
    output_stride: int | None = None
    card: Card | None = None  # of the model that the head ended

    @property
    def channels(self) -> int:
        return self.layers[FIRST_CONV][0].value.shape[2]

    @property
    def classes(self) -> int | None:
        return self.layers[HEAD][0].value.shape[-1] if HEAD in self.layers else None

    def without_head(self) -> "Bundle":
        body = {name: tensors for name, tensors in self.layers.items() if name != HEAD}
        return replace(
            self, layers=body, imagenet_head=False, activation="softmax", output_stride=None, card=None
        )

    def for_channels(self, channels: int) -> "Bundle":
        """Refit an RGB stem, so that grey input, or RGB repeated across more channels, looks as it did."""
        if channels == self.channels or self.channels != 3 or np.ndim(self.scaling.mean) > 1:
            return self
        layers, scaling = dict(self.layers), self.scaling.spread(channels)
        label, kernel = layers[FIRST_CONV][0]
        if channels > 3:
            colour = np.arange(channels) % 3
            kernel = kernel[:, :, colour] / np.bincount(colour)[colour, None]
        else:
            mean, std = (np.broadcast_to(v, 3)[:, None] for v in (self.scaling.mean, self.scaling.std))
            # One mean now serves all three colours. The norm absorbs the constant that this leaves over.
            surplus = (kernel * (mean - scaling.mean) / std).sum((0, 1, 2))
            if len(layers.get(FIRST_NORM, ())) == 4:
                gamma, beta, centre, variance = layers[FIRST_NORM]
                moved = Stored(centre.label, (centre.value + surplus).astype("float32"))
                layers[FIRST_NORM] = [gamma, beta, moved, variance]
            kernel = (kernel * scaling.std / std).sum(2, keepdims=True).repeat(channels, 2) / channels
        layers[FIRST_CONV] = [Stored(label, kernel.astype("float32"))]
        return replace(self, layers=layers, scaling=scaling)


def has_thousand_classes(layers: dict[str, list[Stored]]) -> bool:
    return HEAD in layers and layers[HEAD][1].value.shape == (1000,)
