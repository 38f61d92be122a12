"""The smaller networks that the search may try: a parent, a cut of it, and a picture size."""

import math
import re
from typing import NamedTuple

from keras_resnet.compression.prune import wire, with_blocks, with_widths
from keras_resnet.models.plan import plan_stages
from keras_resnet.models.spec import Spec

LANES = 16  # int8 kernels work on this many channels at a time
LEAST_SCALE = 0.28  # of the original's picture size

Size = tuple[int, int]


class Cut(NamedTuple):
    """Shares to keep. Most of the weights, and most of what a small task can spare, are in the last stage."""

    name: str
    last_stage: bool = True
    late: float = 1.0  # of the channels inside the blocks of the last stage that stays
    early: float = 1.0  # of those inside the other blocks
    streams: float = 1.0  # of those that the shortcuts carry
    most_blocks: int = 1000  # in a stage

    def blocks(self, spec: Spec) -> tuple[int, ...]:
        stages = spec.blocks if self.last_stage or len(spec.blocks) < 4 else spec.blocks[:-1]
        return tuple(min(count, self.most_blocks) for count in stages)


CUTS = (
    Cut("whole"),
    Cut("slim", late=0.3),
    Cut("short", False, late=0.875, most_blocks=4),
    Cut("short-half", False, late=0.5, early=0.75, most_blocks=3),
    Cut("short-third", False, late=0.3, early=0.5, streams=0.75, most_blocks=2),
    Cut("tiny", False, late=0.25, early=0.5, streams=0.5, most_blocks=1),
    Cut("least", False, late=0.125, early=0.25, streams=0.25, most_blocks=1),
)


def cut_widths(spec: Spec, cut: Cut) -> dict[str, int]:
    """The new width of each band that gets narrower."""
    wiring = wire(spec)

    def narrowed(band: str, share: float) -> int:
        width = wiring.widths[band]
        step = math.lcm(LANES if width >= 4 * LANES else 4, wiring.groups[band])
        return min(max(round(width * share / step), 1) * step, width)

    def share(band: str) -> float:
        if inside := re.match(r"stage(\d+)_", band):
            return cut.late if int(inside[1]) == len(spec.blocks) else cut.early
        return 1 if band == "image" else cut.streams

    widths = {band: narrowed(band, share(band)) for band in wiring.widths}
    if _shortcuts(with_widths(spec, widths)) != _shortcuts(spec):  # equal widths would lose a projection
        return cut_widths(spec, cut._replace(streams=1))
    return {band: width for band, width in widths.items() if width < wiring.widths[band]}


def _shortcuts(spec: Spec) -> list[str]:
    return [block.shortcut for stage in plan_stages(spec) for block in stage]


def cut_spec(spec: Spec, cut: Cut) -> Spec:
    shallow = with_blocks(spec, cut.blocks(spec))
    return with_widths(shallow, cut_widths(shallow, cut))


def sizes_for(spec: Spec, original: Size) -> list[Size]:
    """From the original's size down, in steps that every stride but the last divides."""
    step, short = 4 if spec.stem == "cifar" else 16, min(original)
    sides = range((short - 1) // step * step, max(math.ceil(LEAST_SCALE * short), 2 * step) - 1, -step)
    return [
        original,
        *((round(original[0] * side / short), round(original[1] * side / short)) for side in sides),
    ]
