"""Facts that a model carries in the name of its first layer.

A layer's name survives nesting, cloning, `model.save` and `model.save_weights`, and needs no custom class.
"""

import re
from dataclasses import dataclass
from typing import cast

from keras_resnet.card import Interpolation, ResizeRule
from keras_resnet.models.spec import Spec

_PATTERN = re.compile(
    r"stem_input_(v\w+-\w+)_(\d+)x(\d+)_([\d.]+)_(bilinear|bicubic)_([0-9a-f]{8})(_imagenet)?", re.ASCII
)


def wiring_of(spec: Spec) -> str:
    """What the shapes of the weights cannot tell: v1 from v1b, or shortcut A from none."""
    return f"{spec.architecture.variant}-{spec.shortcut if spec.residual else 'plain'}"


@dataclass(frozen=True)
class Stamp:
    wiring: str
    resize: ResizeRule
    scaling: str  # a checksum of the mean and std, which a file of weights alone does not hold
    imagenet_head: bool

    @property
    def layer_name(self) -> str:
        (height, width), head = self.resize.size, "_imagenet" if self.imagenet_head else ""
        rule = f"{height}x{width}_{self.resize.crop}_{self.resize.interpolation}"
        return f"stem_input_{self.wiring}_{rule}_{self.scaling}{head}"

    @classmethod
    def parse(cls, layer_name: str) -> "Stamp | None":
        if not (match := _PATTERN.fullmatch(layer_name)):
            return None
        wiring, height, width, crop, interpolation, scaling, head = match.groups()
        rule = ResizeRule((int(height), int(width)), float(crop), cast(Interpolation, interpolation))
        return cls(wiring, rule, scaling, bool(head))
