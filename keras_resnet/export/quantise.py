"""Turn a float graph into an int8 one: a range for every tensor, and rounded weights."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from keras_resnet.export.calibrate import Statistics
from keras_resnet.export.equalise import equalise
from keras_resnet.export.fold import ADDITIONS
from keras_resnet.export.graph import INPUT, Graph, Grid, Node
from keras_resnet.export.ranges import choose_grid
from keras_resnet.export.rounding import round_weights
from keras_resnet.progress import track

# Int8 kernels fix these ranges, and give these operators' outputs the range of their inputs.
_FIXED = {
    "input": Grid(1, 0),
    "Softmax": Grid(1 / 256, 0),
    "Sigmoid": Grid(1 / 256, 0),
    "Tanh": Grid(1 / 128, 128),
}
_INHERITING = {
    *("max_pool", "AvgPool", "Pad", "Reshape", "Squeeze", "ExpandDims", "Transpose", "StridedSlice", "Slice"),
    *("ReverseV2", "ResizeBilinear", "ResizeNearestNeighbor"),
}


@dataclass(frozen=True)
class Quantised:
    exact: Graph  # equalised, and still in float
    rounded: Graph

    def widened(self, names: Collection[str]) -> Graph:
        """Leave these tensors in float, and with them the weights that they are multiplied by."""
        wide = set(names)
        nodes = []
        for node in self.rounded.nodes.values():
            reads_wide = not wide.isdisjoint(node.sources)
            if reads_wide and node.op in _INHERITING:
                wide.add(node.name)
            weights = self.exact.nodes[node.name].weights if reads_wide else node.weights
            nodes.append(replace(node, weights=weights, grid=None if node.name in wide else node.grid))
        return self.rounded.with_nodes(nodes)


def quantise(graph: Graph, statistics: Statistics, strength: float, caution: float) -> Quantised:
    """`strength` is that of equalisation; `caution` is what `choose_grid` takes."""
    graph, statistics = equalise(graph, statistics, strength)
    grids = _grids(graph, statistics, caution)
    nodes = []
    for node in track(graph.nodes.values(), "Rounding weights"):
        weights = node.weights
        if weights:
            # The bias must fit in 32 bits, and runtimes refuse a vanishing ratio between scales.
            finest = (
                np.maximum(np.abs(weights.bias), grids[node.name].scale)
                / grids[node.sources[0]].scale
                / 2**24
            )
            weights = round_weights(weights, statistics.moments[node.name], finest)
        nodes.append(replace(node, weights=weights, grid=grids.get(node.name)))
    return Quantised(graph, graph.with_nodes(nodes))


def has_own_range(node: Node) -> bool:
    return node.is_float and node.name != INPUT and node.op not in _INHERITING


def _grids(graph: Graph, statistics: Statistics, caution: float) -> dict[str, Grid]:
    grids: dict[str, Grid] = {}
    for node in graph.nodes.values():
        if node.op in _FIXED:
            grids[node.name] = _FIXED[node.op]
        elif has_own_range(node):
            grids[node.name] = choose_grid(statistics.extents[node.name], caution)
    for node in reversed(graph.nodes.values()):
        # An int8 addition cannot take a term that is much finer than the sum, as an untrained branch is.
        for source in node.sources if node.op in ADDITIONS and node.is_float else ():
            if source in grids and grids[source].scale < (finest := grids[node.name].scale / 128):
                grids[source] = grids[source]._replace(scale=finest)
    for node in graph.nodes.values():
        if node.is_float and node.op in _INHERITING:
            grids[node.name] = grids[node.sources[0]]
    return grids
