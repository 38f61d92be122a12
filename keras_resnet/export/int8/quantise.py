"""Turn a float graph into an int8 one: a range for every tensor, and rounded weights."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from keras_resnet.detector import UNKNOWN
from keras_resnet.export.graph.fold import ADDITIONS
from keras_resnet.export.graph.nodes import INPUT, Graph, Node, QuantParams
from keras_resnet.export.int8.calibrate import Statistics
from keras_resnet.export.int8.equalise import equalise
from keras_resnet.export.int8.ranges import choose_range
from keras_resnet.export.int8.rounding import round_weights
from keras_resnet.progress import track

# Int8 kernels fix these ranges, and give these operators' outputs the range of their inputs.
_FIXED = {
    "input": QuantParams(1, 0),
    "Softmax": QuantParams(1 / 256, 0),
    "Sigmoid": QuantParams(1 / 256, 0),
    "Tanh": QuantParams(1 / 128, 128),
}
_UNKNOWN_LOGITS = QuantParams(1 / 8, 128)  # the calibration pictures show only their lower half
_INHERITING = {
    *("max_pool", "AvgPool", "Pad", "Reshape", "Squeeze", "ExpandDims", "Transpose", "StridedSlice", "Slice"),
    *("ReverseV2", "ResizeBilinear", "ResizeNearestNeighbor"),
}


@dataclass(frozen=True)
class Quantised:
    exact: Graph  # equalised, and still in float
    rounded: Graph

    def with_float_tensors(self, names: Collection[str]) -> Graph:
        """Leave these tensors in float, and with them the weights that they are multiplied by."""
        in_float = set(names)
        nodes = []
        for node in self.rounded.nodes.values():
            reads_float = not in_float.isdisjoint(node.sources)
            if reads_float and node.op in _INHERITING:
                in_float.add(node.name)
            weights = self.exact.nodes[node.name].weights if reads_float else node.weights
            nodes.append(replace(node, weights=weights, quant=None if node.name in in_float else node.quant))
        return self.rounded.with_nodes(nodes)


def quantise(
    graph: Graph, statistics: Statistics, strength: float, caution: float, symmetric: bool = False
) -> Quantised:
    """`strength` is that of equalisation; `caution` is what `choose_range` takes."""
    graph, statistics = equalise(graph, statistics, strength)
    params = _params(graph, statistics, caution)
    if symmetric:
        params |= {
            name: QuantParams(max(-one.low / 128, one.high / 127), 128)
            for name, one in params.items()
            if name != INPUT
        }
    nodes = []
    for node in track(graph.nodes.values(), "Rounding weights"):
        weights = node.weights
        if weights:
            # The bias must fit in 32 bits, and runtimes refuse a vanishing ratio between scales.
            finest = (
                np.maximum(np.abs(weights.bias), params[node.name].scale)
                / params[node.sources[0]].scale
                / 2**24
            )
            weights = round_weights(weights, statistics.moments[node.name], finest)
        nodes.append(replace(node, weights=weights, quant=params.get(node.name)))
    return Quantised(graph, graph.with_nodes(nodes))


def has_own_range(node: Node) -> bool:
    return node.is_float and node.name != INPUT and node.op not in _INHERITING


def _params(graph: Graph, statistics: Statistics, caution: float) -> dict[str, QuantParams]:
    params: dict[str, QuantParams] = {}
    for node in graph.nodes.values():
        if node.op in _FIXED:
            params[node.name] = _FIXED[node.op]
        elif has_own_range(node):
            params[node.name] = choose_range(statistics.extents[node.name], caution)
    for name in graph.nodes.keys() - graph.first_only().nodes.keys() if UNKNOWN in graph.outputs else ():
        if graph.nodes[name].shape[1:] == (1,) and graph.nodes[name].op != "Sigmoid":
            params[name] = _UNKNOWN_LOGITS
    for node in reversed(graph.nodes.values()):
        # An int8 addition cannot take a term that is much finer than the sum, as an untrained branch is.
        for source in node.sources if node.op in ADDITIONS and node.is_float else ():
            if source in params and params[source].scale < (finest := params[node.name].scale / 128):
                params[source] = params[source]._replace(scale=finest)
    for node in graph.nodes.values():
        if node.is_float and node.op in _INHERITING:
            params[node.name] = params[node.sources[0]]
    return params
