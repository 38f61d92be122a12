"""Record what a model computes at inference time.

Tracing sees through nesting, subclassing and custom layers, and dropout and augmentation leave no trace.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from keras_resnet.detector import UNKNOWN
from keras_resnet.errors import InputError
from keras_resnet.export.graph.nodes import INPUT, Graph, Node, Weights, Window

_COPIES = {"Identity", "StopGradient", "Snapshot", "EnsureShape"}


def trace(function: Callable[[Any], dict[str, Any]], shape: Sequence[int | None]) -> Graph:
    """The graph of `function`, with everything that does not depend on the picture worked out."""
    with _inlined_functions():
        traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    outputs = traced.graph.structured_outputs
    nodes = {INPUT: Node(INPUT, "input", (), tuple(shape))}
    values = {inner.name: outer for outer, inner in traced.graph.captures}
    values[traced.inputs[0].name] = INPUT
    for op in _needed(traced.graph, outputs.values()):
        inputs = tuple(values[tensor.name] for tensor in op.inputs)
        for tensor in op.outputs:
            if tensor.name not in values:
                value = _record(tensor, inputs)
                if isinstance(value, Node):
                    nodes[value.name] = value
                    value = value.name
                values[tensor.name] = value
    ends = {name: values[outputs[name].name] for name in sorted(outputs, key=lambda name: name == UNKNOWN)}
    if not all(isinstance(end, str) and end != INPUT for end in ends.values()):
        raise InputError("an output of the model is a constant or the picture itself; export it without")
    return Graph(nodes, ends).pruned()


@contextmanager
def _inlined_functions() -> Iterator[None]:
    # Keras hides grouped convolutions in an XLA call, which no converter can read.
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def _needed(graph: Any, outputs: Any) -> list[Any]:
    needed = {tensor.op for tensor in outputs}
    for op in reversed(graph.get_operations()):
        if op in needed:
            needed.update(tensor.op for tensor in op.inputs)
    return [op for op in graph.get_operations() if op in needed]


def _record(tensor: Any, inputs: tuple[Any, ...]) -> Any:
    """A new node, the name of an old one, or a constant."""
    op = tensor.op
    if op.type == "Const":
        return tf.make_ndarray(op.get_attr("value"))
    if op.type in _COPIES:
        return inputs[0]
    if op.type == "IdentityN":  # which carries a custom gradient, as swish has
        return inputs[tensor.value_index]
    if "Random" in op.type:
        raise InputError(
            f"{op.name} draws random numbers at inference; call that layer without training=True"
        )
    if any(attribute.type in ("func", "list(func)") for attribute in op.op_def.attr):
        raise InputError(f"{op.name} branches or loops, which cannot be exported; write it with ops.where")
    call = _caller(tensor)
    if not any(isinstance(source, str) for source in inputs):
        return np.asarray(call(inputs))
    inputs = tuple(source if isinstance(source, str) else np.asarray(source) for source in inputs)
    shape = tuple(tensor.shape) if tensor.shape.rank is not None else ()
    name = tensor.name.removesuffix(":0").replace(":", "_")
    node = Node(name, op.type, inputs, shape, tensor.dtype.is_floating)
    known = _recognised(node, op) if tensor.dtype == tf.float32 else node
    return replace(node, call=call) if known is node else known


def _caller(tensor: Any) -> Callable[[Sequence[Any]], Any]:
    """A function that runs the tensor's operator on other inputs."""
    op, index = tensor.op, tensor.value_index
    function = getattr(tf.raw_ops, op.type)
    # The Python function takes the inputs first, and renames some of them and one attribute.
    accepted = list(inspect.signature(function).parameters)
    counts = [op.get_attr(slot.number_attr) if slot.number_attr else None for slot in op.op_def.input_arg]
    slots = list(zip(accepted, counts, strict=False))
    attributes = {a.name.replace("squeeze_dims", "axis"): op.get_attr(a.name) for a in op.op_def.attr}
    arguments = {name: value for name, value in attributes.items() if name in accepted}

    def call(inputs: Sequence[Any]) -> Any:
        rest = iter(inputs)
        named = {name: [next(rest) for _ in range(count)] if count else next(rest) for name, count in slots}
        return tf.nest.flatten(function(**named, **arguments))[index]

    return call


def _recognised(node: Node, op: Any) -> Node:
    """Describe the operators that folding and quantisation work on; leave any other as it is."""
    source, other = node.inputs[0], node.inputs[-1]
    has_constant = len(node.inputs) == 2 and len(node.sources) == 1
    if "data_format" in op.node_def.attr and op.get_attr("data_format") != b"NHWC":
        return node
    if node.op == "MaxPool":
        window = _window(op, op.get_attr("ksize")[1:3], (1, 1))
        return replace(node, op="max_pool", window=replace(window, fill=-np.inf))
    if node.op in ("Conv2D", "DepthwiseConv2dNative") and isinstance(other, np.ndarray):
        kernel = other if node.op == "Conv2D" else other.reshape(*other.shape[:2], 1, -1)
        weights = _unbiased(kernel, op.inputs[0].shape[-1] // kernel.shape[2])
        window = _window(op, kernel.shape[:2], op.get_attr("dilations")[1:3])
        return replace(node, op="conv", inputs=(source,), weights=weights, window=window)
    if node.op == "MatMul" and isinstance(other, np.ndarray) and not op.get_attr("transpose_a"):
        kernel = other.T if op.get_attr("transpose_b") else other
        return replace(node, op="dense", inputs=(source,), weights=_unbiased(kernel[None, None], 1))
    if has_constant and len(node.shape) in (2, 4) and node.shape[-1]:
        return _as_affine(node, tuple(op.inputs[0 if isinstance(source, str) else 1].shape))
    return node


def _unbiased(kernel: np.ndarray, groups: int) -> Weights:
    return Weights(kernel, np.zeros(kernel.shape[-1], np.float32), groups)


def _window(op: Any, size: Sequence[int], dilations: Sequence[int]) -> Window:
    _, down, across, _ = op.get_attr("strides")
    window = Window((size[0], size[1]), (down, across), (dilations[0], dilations[1]))
    if op.get_attr("padding") == b"EXPLICIT":
        return window.padded(np.reshape(op.get_attr("explicit_paddings"), (4, 2))[1:3])
    return (
        replace(window, pads=window.same_pads(op.inputs[0].shape))
        if op.get_attr("padding") == b"SAME"
        else window
    )


def _as_affine(node: Node, source_shape: tuple[Any, ...]) -> Node:
    comes_first = isinstance(node.inputs[0], str)
    constant, channels = node.inputs[comes_first], node.shape[-1]
    if source_shape != node.shape or any(length != 1 for length in constant.shape[:-1]):
        return node
    match node.op:
        case "AddV2" | "Add" | "BiasAdd":
            scale, shift = 1, constant
        case "Mul":
            scale, shift = constant, 0
        case "Sub":
            scale, shift = (1, -constant) if comes_first else (-1, constant)
        case "RealDiv" if comes_first:
            scale, shift = 1 / constant, 0
        case _:
            return node
    kernel, bias = (np.broadcast_to(np.ravel(part), channels).astype(np.float32) for part in (scale, shift))
    weights = Weights(kernel.reshape(1, 1, 1, -1), bias, channels)
    return replace(node, op="affine", inputs=tuple(node.sources), weights=weights)
