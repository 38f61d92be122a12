"""Merge norms, padding and activations into their neighbours, without changing what is computed."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from keras_resnet.export.graph.execute import Executor
from keras_resnet.export.graph.nodes import INPUT, NO_PADS, Graph, Node

ADDITIONS = ("AddV2", "Add")
_REORDERING = ("input", "StridedSlice", "ReverseV2", "GatherV2", "Pack", "Unpack", "Split", "ConcatV2")


def fold(graph: Graph) -> Graph:
    # In this order, so that a norm goes to the convolution before it rather than the one after.
    for rules in (
        (_into_previous, _activation, _dilation),
        (_hard_swish, _gelu),
        (_padding, _into_next, _channel_order),
    ):
        view = _View(graph)
        for name in graph.nodes:
            for rule in rules:
                if merged := rule(view.nodes[name], view):
                    view.put(merged)
        graph = Graph(view.nodes, graph.outputs).pruned()
    return graph


class _View:
    """A graph that is being rewritten. A rule returns the node that takes the place of the one given."""

    def __init__(self, graph: Graph) -> None:
        self.nodes = dict(graph.nodes)
        self.uses = graph.uses()

    def put(self, node: Node) -> None:
        self.nodes[node.name] = node

    def before(self, node: Node | None, *ops: str) -> Node | None:
        """The node's first input, if it is one of `ops` and nothing else needs it."""
        source = node.inputs[0] if node and node.inputs else None
        if isinstance(source, str) and self.uses[source] == 1 and self.nodes[source].op in ops:
            return self.nodes[source]
        return None


def _into_previous(node: Node, view: _View) -> Node | None:
    previous = view.before(node, "conv", "dense", "affine")
    if node.op != "affine" or not previous or previous.activation:
        return None
    assert node.weights and previous.weights
    weights = previous.weights.scale_outputs(node.weights.kernel.ravel())
    return replace(previous, name=node.name, weights=replace(weights, bias=weights.bias + node.weights.bias))


def _activation(node: Node, view: _View) -> Node | None:
    previous = view.before(node, "conv", "dense", "affine", *ADDITIONS)
    if node.op not in ("Relu", "Relu6") or not previous or previous.activation:
        return None
    return replace(previous, name=node.name, activation=node.op.lower())


def _dilation(node: Node, view: _View) -> Node | None:
    """TensorFlow spells a dilated convolution as a plain one between two shuffles."""
    conv = view.before(node, "conv")
    shuffle = view.before(conv, "SpaceToBatchND")
    if node.op != "BatchToSpaceND" or not conv or not shuffle or len(node.shape) != 4:
        return None
    dilations, pads, crops = (_shape_arithmetic(item, view) for item in (*shuffle.inputs[1:], node.inputs[2]))
    window = replace(conv.window, dilations=tuple(dilations.tolist())).padded(pads - crops)
    return replace(conv, name=node.name, inputs=shuffle.inputs[:1], shape=node.shape, window=window)


def _shape_arithmetic(item: Any, view: _View) -> np.ndarray:
    """A constant, or a value worked out for a map of 64 × 64. Padding less cropping is alike at any size."""
    if not isinstance(item, str):
        return item
    shapes = [
        replace(node, inputs=(), call=lambda _: np.full(4, 64, np.int32))
        for node in view.nodes.values()
        if node.op == "Shape"
    ]
    return np.asarray(Executor(Graph(view.nodes, {item: item}).with_nodes(shapes).pruned())(0)[item])


def _hard_swish(node: Node, view: _View) -> Node | None:
    """x * relu6(x + 3) / 6, with the division before or after the product."""

    def is_affine(step: Node | None, scale: float, shift: float, activation: str | None = None) -> bool:
        if not (step and step.op == "affine" and step.weights and step.activation == activation):
            return False
        return np.allclose(step.weights.kernel, scale) and np.allclose(step.weights.bias, shift)

    divided = is_affine(node, 1 / 6, 0)
    product = view.before(node, "Mul") if divided else node
    if not product or product.op != "Mul" or len(product.sources) != 2:
        return None
    for value, gate_name in (product.sources, product.sources[::-1]):
        gate = view.nodes[gate_name]
        clipped = gate if divided else view.before(gate, "affine") if is_affine(gate, 1 / 6, 0) else None
        if clipped and is_affine(clipped, 1, 3, "relu6") and clipped.sources == [value]:
            return Node(node.name, "hard_swish", (value,), node.shape)
    return None


def _gelu(node: Node, view: _View) -> Node | None:
    """x / 2 * erfc(-x / √2), which converters know only as one operator."""
    if node.op != "Mul" or len(node.sources) != 2 or view.nodes[node.sources[1]].op != "Erfc":
        return None
    (x,) = view.nodes[node.sources[0]].sources[:1] or [INPUT]
    part = Graph(view.nodes, {node.name: node.name}).with_nodes([replace(view.nodes[INPUT], name=x)]).pruned()
    if not all(step.op in ("input", "affine", "Mul", "Neg", "Erfc") for step in part.nodes.values()):
        return None
    probe = np.random.default_rng(0).normal(size=[side or 2 for side in node.shape]).astype(np.float32)
    gelu = Node(node.name, "gelu", (x,), node.shape, call=lambda inputs: tf.nn.gelu(*inputs))
    part = (
        part.with_nodes([replace(gelu, name=x, inputs=(INPUT,), call=lambda inputs: inputs[0])])
        if x != INPUT
        else part
    )
    return gelu if np.allclose(Executor(part)(probe)[node.name], tf.nn.gelu(probe), atol=1e-6) else None


def _padding(node: Node, view: _View) -> Node | None:
    pad = view.before(node, "Pad", "PadV2")
    if node.op not in ("conv", "max_pool") or not pad or len(pad.sources) != 1 or pad.inputs[1][::3].any():
        return None
    fill = float(pad.inputs[2]) if pad.op == "PadV2" else 0.0
    if node.op == "conv":
        harmless = fill == 0 and node.window.pads is not None
    else:  # a pool's own padding never wins, so neither may this
        floor = 0 if view.nodes[pad.sources[0]].activation else -1e4
        harmless = (
            fill <= floor and node.window.pads == NO_PADS and pad.inputs[1].max() < min(node.window.size)
        )
    if not harmless:
        return None
    return replace(
        node, inputs=pad.inputs[:1], window=replace(node.window, fill=fill).padded(pad.inputs[1][1:3])
    )


def _into_next(node: Node, view: _View) -> Node | None:
    """Move a scale, such as the input's normalisation, into the layer that follows it."""
    affine = view.before(node, "affine")
    if node.op not in ("conv", "dense") or not affine or affine.activation:
        return None
    assert node.weights and affine.weights
    scale, shift = affine.weights.kernel.ravel(), affine.weights.bias
    weights = node.weights.scale_inputs(scale)
    if node.window.pads == NO_PADS or not shift.any():
        bias = weights.bias + node.weights.scale_inputs(shift).kernel.sum(axis=(0, 1, 2))
        return replace(node, inputs=affine.inputs, weights=replace(weights, bias=bias))
    if not scale.all():
        return None
    # The padding's zeros are not shifted, so the shift has to stay in front of them.
    ones = np.ones_like(affine.weights.kernel)
    view.put(replace(affine, weights=replace(affine.weights, kernel=ones, bias=shift / scale)))
    return replace(node, weights=weights)


def _channel_order(node: Node, view: _View) -> Node | None:
    """Turn RGB to BGR by reordering the first kernel."""
    affine = view.before(node, "affine")
    if node.op != "conv" or not node.weights or node.weights.groups > 1:
        return None
    if not _flips_channels((affine or node).inputs[0], view):
        return None
    if affine and affine.weights:
        kernel, bias = affine.weights.kernel[..., ::-1], affine.weights.bias[::-1]
        view.put(replace(affine, inputs=(INPUT,), weights=replace(affine.weights, kernel=kernel, bias=bias)))
    weights = replace(node.weights, kernel=np.ascontiguousarray(node.weights.kernel[:, :, ::-1]))
    return replace(node, inputs=node.inputs if affine else (INPUT,), weights=weights)


def _flips_channels(name: str, view: _View) -> bool:
    """Whether this tensor is the picture with its channels reversed, however that was spelled."""
    if name == INPUT or view.nodes[name].shape != view.nodes[INPUT].shape:
        return False
    part = Graph(view.nodes, {name: name}).pruned()
    if not all(node.op in _REORDERING for node in part.nodes.values()):
        return False
    probe = np.random.default_rng(0).random([side or 3 for side in part.input_shape(2)], np.float32)
    return np.array_equal(Executor(part)(probe)[name], probe[..., ::-1])
