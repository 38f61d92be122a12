"""What a network is, as data. A variant is a few fields, never a copy of a function."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from keras_resnet.errors import InputError, check_choice, check_number, positive

VARIANTS = ("v1", "v1b", "v1c", "v1d", "v2")
STEMS = ("imagenet", "cifar")
SHORTCUTS = ("A", "B", "C")
EXPANSION = 4  # a bottleneck's output is this many times its stage's width


def _positives(argument: str, values: Any, shape: Any = None) -> tuple[Any, ...]:
    """Check nested sizes and make them tuples. `shape` is a length, or a list of the shapes below."""
    length = len(shape) if isinstance(shape, list) else shape
    if not isinstance(values, Sequence) or not values or length not in (None, len(values)):
        raise InputError(f"{argument} needs a sequence of {length or 'one or more'} where it has {values!r}")
    if isinstance(shape, list):
        return tuple(_positives(argument, *pair) for pair in zip(values, shape, strict=True))
    return tuple(positive(argument, value) for value in values)


@dataclass(frozen=True)
class Spec:
    """A ResNet's body. The input, head, norm and output stride are chosen when it is built.

    Attributes:
        blocks: Blocks in each stage. Every stage after the first halves the resolution.
        widths: Each stage's width, as in the papers' tables. By default 64, doubling at each stage.
        bottleneck: Blocks of 1×1, 3×3 and 1×1 convolutions, in place of two 3×3.
        variant: "v1" strides in a bottleneck's first convolution and "v1b" in its 3×3; "v1c" adds a stem of
            three 3×3; "v1d" also pools before a projection; "v2" is pre-activation.
        stem: "imagenet" divides the resolution by four; "cifar" is one 3×3 convolution and keeps it.
        shortcut: Where the shape changes "A" pads with zeros and "B" projects; "C" always projects.
        residual: False leaves out the shortcuts, which gives the paper's plain network.
        groups: Groups in a bottleneck's 3×3 convolution (ResNeXt's cardinality).
        base_width: Channels in each of those groups, in a stage of width 64. 128 gives a wide ResNet.
        zero_init_residual: Start each block's branch at zero, so that the block starts as its shortcut.
        stochastic_depth: The chance of skipping the last block in training; it rises linearly up to there.
        stem_widths: Overrides the width of each stem convolution.
        inner_widths: Overrides, by stage and then block, the width of each convolution but the block's last.
        output_widths: Overrides the width that each stage's shortcuts carry.
    """

    blocks: tuple[int, ...] = (2, 2, 2, 2)
    widths: tuple[int, ...] = ()
    bottleneck: bool = False
    variant: str = "v1b"
    stem: str = "imagenet"
    shortcut: str = "B"
    residual: bool = True
    groups: int = 1
    base_width: int = 64
    zero_init_residual: bool = False
    stochastic_depth: float = 0.0
    stem_widths: tuple[int, ...] | None = None
    inner_widths: tuple[tuple[tuple[int, ...], ...], ...] | None = None
    output_widths: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for argument, choices in (("variant", VARIANTS), ("stem", STEMS), ("shortcut", SHORTCUTS)):
            check_choice(argument, getattr(self, argument), choices)
        for argument in ("bottleneck", "residual", "zero_init_residual"):
            check_choice(argument, getattr(self, argument), (True, False))
        self._check_sizes()
        self._check_combinations()

    def _check_sizes(self) -> None:
        def store(argument: str, value: Any) -> None:
            object.__setattr__(self, argument, value)

        store("blocks", _positives("blocks", self.blocks))
        stages = len(self.blocks)
        doubling = [64 << stage for stage in range(stages)]
        store("widths", _positives("widths", self.widths or doubling, stages))
        for argument in ("groups", "base_width"):
            store(argument, positive(argument, getattr(self, argument)))
        for argument, shape in (
            ("stem_widths", 3 if self.deep_stem else 1),
            ("inner_widths", [[self.block_depth - 1] * count for count in self.blocks]),
            ("output_widths", stages),
        ):
            if getattr(self, argument) is not None:
                store(argument, _positives(argument, getattr(self, argument), shape))
        check_number("stochastic_depth", self.stochastic_depth, 0, 1, ends="[)")
        store("stochastic_depth", float(self.stochastic_depth))

    def _check_combinations(self) -> None:
        for argument, usual in (("groups", 1), ("base_width", 64)):
            if not self.bottleneck and getattr(self, argument) != usual:
                raise InputError(
                    f"{argument} needs bottleneck blocks: use ResNet-50 or deeper, or leave it out"
                )
        for argument in ("zero_init_residual", "stochastic_depth"):
            if not self.residual and getattr(self, argument):
                raise InputError(
                    f"{argument} would cut a network with residual=False in two; drop one of them"
                )
        if self.variant == "v1c" and self.stem == "cifar":
            raise InputError("variant='v1c' only changes the stem, which stem='cifar' replaces; use 'v1b'")
        if self.inner_widths is None and min(self.widths) * self.base_width < 64:
            raise InputError(
                f"base_width={self.base_width} leaves no channels at widths={self.widths}; raise one"
            )
        if any(
            width % self.groups for stage in self.inner_widths or () for block in stage for width in block
        ):
            raise InputError(f"inner_widths must all be multiples of groups={self.groups}")

    @property
    def block_depth(self) -> int:
        return 3 if self.bottleneck else 2

    @property
    def depth(self) -> int:
        """The number in the network's name: its stem, its blocks' convolutions and its classifier."""
        return sum(self.blocks) * self.block_depth + 2

    @property
    def preactivation(self) -> bool:
        return self.variant == "v2"

    @property
    def deep_stem(self) -> bool:
        return self.stem == "imagenet" and self.variant in ("v1c", "v1d")

    @property
    def default_size(self) -> int:
        return 32 if self.stem == "cifar" else 224

    @property
    def default_classes(self) -> int:
        return 10 if self.stem == "cifar" else 1000

    @property
    def architecture(self) -> "Spec":
        """This spec less what only affects training. Specs with equal architectures can share weights."""
        # Without a 1×1 convolution to stride in, v1 is v1b.
        variant = "v1b" if self.variant == "v1" and not self.bottleneck else self.variant
        shortcut = self.shortcut if self.residual else "B"
        return replace(
            self, variant=variant, shortcut=shortcut, zero_init_residual=False, stochastic_depth=0.0
        )

    def replace(self, **changes: Any) -> "Spec":
        return self.from_dict(self.to_dict() | changes)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Spec":
        known = [field.name for field in fields(cls)]
        for argument in stored:
            if argument not in known:
                raise InputError(f"unknown argument {argument!r}; a network's fields are {', '.join(known)}")
        return cls(**stored)
