"""Remove channels, blocks and stages. What is left is an ordinary, dense ResNet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from keras_resnet.compression.network import Arrays, Network
from keras_resnet.models.layers import HEAD
from keras_resnet.models.plan import Conv, final_norm, plan_stages, plan_stem
from keras_resnet.models.spec import Spec

Bands = tuple[str, ...]  # a feature map's channels, as the bands that lie side by side in it
Kept = Mapping[str, np.ndarray]  # for some bands, the sorted places of the channels that stay


@dataclass
class Wiring:
    """A band is a run of channels that additions tie together, so that each goes from all its layers or none.

    Inside a block it is named after the convolution that writes it, and along the shortcuts after its stage.
    """

    widths: dict[str, int] = field(default_factory=dict)  # by band
    groups: dict[str, int] = field(default_factory=dict)  # by band; each group must keep as many channels
    reads: dict[str, Bands] = field(default_factory=dict)  # by convolution, and for the head
    writes: dict[str, Bands] = field(default_factory=dict)  # by convolution and norm

    def places(self, bands: Bands, kept: Kept) -> np.ndarray:
        starts = np.cumsum([0, *(self.widths[band] for band in bands)])
        parts = (kept.get(band, np.arange(self.widths[band])) for band in bands)
        return np.concatenate([start + part for start, part in zip(starts, parts, strict=False)])


def wire(spec: Spec) -> Wiring:
    wiring = Wiring()

    def band(name: str, width: int, groups: int = 1) -> Bands:
        wiring.widths[name], wiring.groups[name] = width, groups
        return (name,)

    def connect(conv: Conv, reads: Bands, writes: Bands) -> Bands:
        wiring.reads[conv.name], wiring.writes[conv.name] = reads, writes
        wiring.writes[conv.norm] = reads if spec.preactivation else writes
        return writes

    stream = band("image", 3)
    for conv in plan_stem(spec):
        stream = connect(conv, stream, band(conv.name, conv.width))
    for number, stage in enumerate(plan_stages(spec), 1):
        for block in stage:
            *inner, last = block.convs
            x, added = stream, last.width - block.convs[0].inputs
            for conv in inner:
                x = connect(conv, x, band(conv.name, conv.width, spec.groups))
            before = stream
            if block.shortcut == "pad":
                stream += band(f"stage{number}", added) if added else ()
            elif block.shortcut != "identity":
                stream = band(f"stage{number}", last.width)
            connect(last, x, stream)
            if block.projection:
                connect(block.projection, before, stream)
    wiring.reads[HEAD] = wiring.writes[final_norm(spec)] = stream
    return wiring


def keep_channels(network: Network, kept: Kept) -> Network:
    wiring, arrays = wire(network.spec), {}
    for name, values in network.arrays.items():
        if name in wiring.writes:
            values = [value[..., wiring.places(wiring.writes[name], kept)] for value in values]
        if name in wiring.reads:
            values = [_keep_inputs(values[0], wiring, wiring.reads[name], kept), *values[1:]]
        arrays[name] = values
    return replace(
        network, spec=with_widths(network.spec, {b: len(k) for b, k in kept.items()}), arrays=arrays
    )


def _keep_inputs(kernel: np.ndarray, wiring: Wiring, bands: Bands, kept: Kept) -> np.ndarray:
    groups = sum(wiring.widths[band] for band in bands) // kernel.shape[-2]
    places = wiring.places(bands, kept).reshape(groups, -1) % kernel.shape[-2]
    parts = np.split(kernel, groups, axis=-1)
    return np.concatenate([part[..., own, :] for part, own in zip(parts, places, strict=True)], axis=-1)


def with_widths(spec: Spec, widths: Mapping[str, int]) -> Spec:
    """The spec with these bands at these widths."""
    wiring, stages = wire(spec), plan_stages(spec)

    def width(conv: Conv) -> int:
        return sum(widths.get(band, wiring.widths[band]) for band in wiring.writes[conv.name])

    return spec.replace(
        stem_widths=[width(conv) for conv in plan_stem(spec)],
        inner_widths=[[[width(conv) for conv in block.convs[:-1]] for block in stage] for stage in stages],
        output_widths=[width(stage[0].convs[-1]) for stage in stages],
    )


def with_blocks(spec: Spec, blocks: Sequence[int]) -> Spec:
    """The spec with only its first stages, and the first blocks of each."""
    full, stages = with_widths(spec, {}), len(blocks)
    assert full.inner_widths and full.output_widths
    return full.replace(
        blocks=blocks,
        widths=full.widths[:stages],
        inner_widths=[stage[:count] for stage, count in zip(full.inner_widths, blocks, strict=False)],
        output_widths=full.output_widths[:stages],
    )


def keep_blocks(network: Network, blocks: Sequence[int]) -> Network:
    """Without its last stage the network has no head, since the old one read other channels."""
    spec = with_blocks(network.spec, blocks)
    whole, wiring = len(blocks) == len(network.spec.blocks), wire(spec)
    names = {*wiring.writes, *([HEAD] if whole else [])}
    arrays: Arrays = {name: values for name, values in network.arrays.items() if name in names}
    if spec.preactivation and not whole:
        arrays[final_norm(spec)] = network.arrays[f"stage{len(blocks) + 1}_block1_norm1"]
    return replace(network, spec=spec, arrays=arrays)
