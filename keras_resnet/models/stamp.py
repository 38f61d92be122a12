"""Facts that a model carries in the name of its first layer.

A layer's name survives nesting, cloning, `model.save` and `model.save_weights`, and needs no custom class.
"""

import re
from dataclasses import dataclass
from typing import Any, cast

from keras_resnet.models.spec import Spec
from keras_resnet.resize_rule import Interpolation, ResizeRule

_PATTERN = re.compile(
    r"stem_input_(v\w+-\w+)_(\d+)x(\d+)_([\d.]+)_(bilinear|bicubic)_([0-9a-f]{8})((?:_[a-zA-Z0-9.-]+)*)",
    re.ASCII,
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
    activation: str | None = "softmax"  # of the head that it was built with; None if there is none to name
    output_stride: int | None = None

    @property
    def layer_name(self) -> str:
        rule, (height, width) = self.resize, self.resize.size
        notes = {
            "imagenet": self.imagenet_head,
            "stretch": rule.stretch,
            "levels-{}to{}".format(*rule.levels or "  ").replace("+", ""): rule.levels,
            "decoding-1": rule.decoding == 1,
            f"head-{self.activation or 'other'}".replace("_", "-"): self.activation != "softmax",
            f"stride-{self.output_stride}": self.output_stride,
        }
        ending = "".join(f"_{note}" for note, holds in notes.items() if holds)
        resize = f"{height}x{width}_{rule.crop}_{rule.interpolation}"
        return f"stem_input_{self.wiring}_{resize}_{self.scaling}{ending}"

    @classmethod
    def parse(cls, layer_name: str) -> "Stamp | None":
        if not (match := _PATTERN.fullmatch(layer_name)):
            return None
        wiring, height, width, crop, interpolation, scaling, ending = match.groups()
        notes = dict(note.partition("-")[::2] for note in ending.split("_")[1:])
        levels: Any = notes["levels"].split("to") if "levels" in notes else None
        size, decoding = (int(height), int(width)), int(notes.get("decoding", 2))
        rule = ResizeRule(
            size, float(crop), cast(Interpolation, interpolation), "stretch" in notes, levels, decoding
        )
        activation, stride = (
            notes.get("head", "softmax").replace("-", "_"),
            int(notes.get("stride", 0)) or None,
        )
        return cls(
            wiring, rule, scaling, "imagenet" in notes, None if activation == "other" else activation, stride
        )
