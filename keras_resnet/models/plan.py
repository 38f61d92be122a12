"""A spec worked out into convolutions. Building, counting and loading weights all follow this one plan."""

from dataclasses import dataclass
from typing import Literal

from keras_resnet.errors import InputError, check_choice
from keras_resnet.models.spec import EXPANSION, Spec

Shortcut = Literal["none", "identity", "pad", "project", "pool and project"]


@dataclass(frozen=True)
class Conv:
    name: str
    inputs: int
    width: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1

    @property
    def norm(self) -> str:
        """The name of the norm that goes with it: after it, or before it in a pre-activation block."""
        head, _, tail = self.name.rpartition("conv")
        return f"{head}norm{tail}"


@dataclass(frozen=True)
class Block:
    name: str
    convs: tuple[Conv, ...]
    shortcut: Shortcut
    stride: int
    drop_rate: float

    @property
    def projection(self) -> Conv | None:
        if self.shortcut not in ("project", "pool and project"):
            return None
        stride = self.stride if self.shortcut == "project" else 1
        return Conv(f"{self.name}_shortcut_conv", self.convs[0].inputs, self.convs[-1].width, 1, stride)


def plan_stem(spec: Spec, channels: int = 3) -> list[Conv]:
    width = spec.widths[0]
    if spec.deep_stem:
        first, second, third = spec.stem_widths or (-(-width // 2), -(-width // 2), width)
        return [
            Conv("stem_conv1", channels, first, 3, stride=2),
            Conv("stem_conv2", first, second, 3),
            Conv("stem_conv3", second, third, 3),
        ]
    (width,) = spec.stem_widths or (width,)
    kernel, stride = (3, 1) if spec.stem == "cifar" else (7, 2)
    return [Conv("stem_conv1", channels, width, kernel, stride)]


def plan_block(
    spec: Spec,
    position: tuple[int, int],
    name: str,
    inputs: int,
    stride: int = 1,
    dilation: int = 1,
    dilate: bool = False,
) -> Block:
    """Plan the block at (stage, index). With `dilate`, its stride becomes dilation for what follows."""
    stage, index = position
    width = spec.widths[stage]
    inner = (width * spec.base_width // 64 * spec.groups,) * (spec.block_depth - 1)
    outputs = width * EXPANSION if spec.bottleneck else width
    inner = spec.inner_widths[stage][index] if spec.inner_widths else inner
    outputs = spec.output_widths[stage] if spec.output_widths else outputs

    widths = (inputs, *inner, outputs)
    strided = 1 if spec.bottleneck and spec.variant != "v1" else 0
    step = 1 if dilate else stride
    convs = []
    for i, kernel in enumerate((1, 3, 1) if spec.bottleneck else (3, 3)):
        rate = dilation * stride if dilate and i > strided else dilation
        spatial = (rate, spec.groups) if kernel == 3 else (1, 1)
        convs.append(
            Conv(
                f"{name}_conv{i + 1}", widths[i], widths[i + 1], kernel, step if i == strided else 1, *spatial
            )
        )

    drop_rate = spec.stochastic_depth * (sum(spec.blocks[:stage]) + index + 1) / sum(spec.blocks)
    return Block(name, tuple(convs), _shortcut(spec, name, inputs, outputs, stride), step, drop_rate)


def _shortcut(spec: Spec, name: str, inputs: int, outputs: int, stride: int) -> Shortcut:
    if not spec.residual:
        return "none"
    if spec.shortcut != "C" and stride == 1 and inputs == outputs:
        return "identity"
    if spec.shortcut != "A":
        return "pool and project" if spec.variant == "v1d" and stride > 1 else "project"
    if outputs < inputs:
        raise InputError(f"shortcut='A' cannot narrow {inputs} channels to {outputs} in {name}; use 'B'")
    return "pad"


def plan_stages(spec: Spec, output_stride: int | None = None) -> list[list[Block]]:
    """Plan every block. Strides that would go past `output_stride` become dilation."""
    strides = [(1 if spec.stem == "cifar" else 4) << stage for stage in range(len(spec.blocks))]
    check_choice("output_stride", output_stride, (*strides[-3:], None))
    inputs, dilation = plan_stem(spec)[-1].width, 1
    stages: list[list[Block]] = []
    for stage, count in enumerate(spec.blocks):
        stages.append([])
        for index in range(count):
            stride = 2 if stage > 0 and index == 0 else 1
            dilate = strides[stage] > (output_stride or strides[-1])
            name = f"stage{stage + 1}_block{index + 1}"
            block = plan_block(spec, (stage, index), name, inputs, stride, dilation, dilate)
            stages[-1].append(block)
            inputs, dilation = block.convs[-1].width, dilation * stride if dilate else dilation
    return stages


def final_norm(spec: Spec) -> str:
    """The name of the norm that closes a pre-activation network. It counts as part of the last stage."""
    return f"stage{len(spec.blocks)}_norm"


def output_width(spec: Spec) -> int:
    return plan_stages(spec)[-1][-1].convs[-1].width
