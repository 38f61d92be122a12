"""A model at inference time as plain data, which every format is written from."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

INPUT = "image"

Pads = tuple[tuple[int, int], tuple[int, int]]  # (top, bottom), (left, right)
NO_PADS: Pads = ((0, 0), (0, 0))


@dataclass(frozen=True)
class Window:
    """How a convolution or a pool moves over its input."""

    size: tuple[int, int] = (1, 1)
    strides: tuple[int, int] = (1, 1)
    dilations: tuple[int, int] = (1, 1)
    pads: Pads | None = NO_PADS  # None is "same", where that depends on a size that is left free
    fill: float = 0.0  # what the padding holds

    def same_pads(self, shape: Sequence[Any]) -> Pads | None:
        """What `padding="same"` adds to an NHWC input of this shape."""
        if None in tuple(shape[1:3]) and self.strides != (1, 1):
            return None
        height, width = (
            max((-(-(length or 1) // stride) - 1) * stride + (size - 1) * dilation + 1 - (length or 1), 0)
            for length, size, stride, dilation in zip(
                shape[1:3], self.size, self.strides, self.dilations, strict=True
            )
        )
        return (height // 2, height - height // 2), (width // 2, width - width // 2)

    def padded(self, more: Any) -> "Window":
        assert self.pads
        (top, bottom), (left, right) = np.add(self.pads, more).tolist()
        return replace(self, pads=((top, bottom), (left, right)))


class QuantParams(NamedTuple):
    """The 256 values of a quantised tensor: `scale * (q - zero)` for q from 0 to 255."""

    scale: float
    zero: int

    @property
    def low(self) -> float:
        return -self.zero * self.scale

    @property
    def high(self) -> float:
        return (255 - self.zero) * self.scale


@dataclass(frozen=True, eq=False)
class Weights:
    """The kernel is (height, width, inputs per group, outputs), for dense and per-channel layers too."""

    kernel: np.ndarray
    bias: np.ndarray
    groups: int = 1
    step: np.ndarray | None = None  # once quantised, each output's kernel is whole multiples of its step

    @property
    def is_depthwise(self) -> bool:
        return self.kernel.shape[2] == 1 < self.groups

    def scale_outputs(self, factors: np.ndarray) -> "Weights":
        return replace(self, kernel=self.kernel * factors, bias=self.bias * factors)

    def scale_inputs(self, factors: np.ndarray) -> "Weights":
        by_group = factors.reshape(self.groups, -1).T
        by_weight = np.repeat(by_group, self.kernel.shape[-1] // self.groups, axis=1)
        return replace(self, kernel=self.kernel * by_weight)


@dataclass(frozen=True, eq=False)
class Node:
    """One operator with one output, which goes by the node's name.

    `op` is input, conv, dense, affine (a scale and a shift for each channel), max_pool or hard_swish.
    Anything else keeps its TensorFlow name, and `call` runs it.
    """

    name: str
    op: str
    inputs: tuple[Any, ...]  # the names of nodes, and arrays for constants
    shape: tuple[Any, ...]
    is_float: bool = True
    call: Callable[[Sequence[Any]], Any] | None = None
    weights: Weights | None = None
    window: Window = field(default_factory=Window)
    activation: str | None = None  # relu or relu6
    quant: QuantParams | None = None

    @property
    def sources(self) -> list[str]:
        return [source for source in self.inputs if isinstance(source, str)]


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: dict[str, Node]  # each after its sources
    outputs: dict[str, str]  # the name in the exported file, and the node behind it

    def readers(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes.values():
            for source in node.sources:
                found[source].append(node)
        return found

    def uses(self) -> Counter[str]:
        """How often each tensor is read, by a node or as an output."""
        sources = [source for node in self.nodes.values() for source in node.sources]
        return Counter([*sources, *self.outputs.values()])

    def with_nodes(self, changed: Sequence[Node]) -> "Graph":
        return Graph(self.nodes | {node.name: node for node in changed}, self.outputs)

    def pruned(self) -> "Graph":
        needed = {INPUT, *self.outputs.values()}
        for node in reversed(self.nodes.values()):
            if node.name in needed:
                needed.update(node.sources)
        return Graph({name: node for name, node in self.nodes.items() if name in needed}, self.outputs)

    def first_only(self) -> "Graph":
        return Graph(self.nodes, dict(list(self.outputs.items())[:1])).pruned()

    def input_shape(self, batch: int | None) -> tuple[Any, ...]:
        return (batch, *self.nodes[INPUT].shape[1:])

    def at_size(self, size: tuple[int, int]) -> "Graph":
        image = self.nodes[INPUT]
        return self.with_nodes([replace(image, shape=(None, *size, image.shape[-1]))])

    def before_reshapes(self, name: str) -> Node:
        """The node that computed the numbers in this one."""
        node = self.nodes[name]
        return self.before_reshapes(node.sources[0]) if node.op in ("Reshape", "Squeeze") else node
