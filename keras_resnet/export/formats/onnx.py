"""Write a graph as ONNX, through tf2onnx."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper, numpy_helper
from tf2onnx import optimizer, tfonnx

from keras_resnet.card import Card
from keras_resnet.errors import InputError
from keras_resnet.export.formats import ONNX
from keras_resnet.export.graph.execute import Executor
from keras_resnet.export.graph.nodes import INPUT, Graph, Node
from keras_resnet.export.options import Options
from keras_resnet.inference.runtimes import ONNX_CARD_KEY
from keras_resnet.text import one_line


def operators(path: Path) -> list[str]:
    return [node.op_type for node in onnx.load(path).graph.node]


def write(graph: Graph, path: Path, card: Card | None, options: Options, float16: bool = False) -> None:
    batch = options.batch_for(ONNX)
    model, slots = _convert(graph, batch, options.opset)
    if options.symmetric:
        _sign_activations(model.graph)
    _attach_weights(model.graph, graph, slots, float16, options.symmetric)
    for dimension, name in zip(
        model.graph.input[0].type.tensor_type.shape.dim, ("batch", "height", "width"), strict=False
    ):
        if not dimension.dim_value:
            dimension.dim_param = name
    for value in model.graph.output:
        if batch is None and value.type.tensor_type.shape.dim:
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
    if card:
        helper.set_model_props(model, {ONNX_CARD_KEY: card.to_json()})
    onnx.save(model, path)
    onnx.checker.check_model(path)


class _Executor(Executor):
    """Leaves a slot for each kernel and bias, because tf2onnx copies constants at every step."""

    says_same = False  # ONNX Runtime cannot work it out for a dilated convolution

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.slots: dict[str, Node] = {}

    def compute(self, node: Node, inputs: list[Any]) -> Any:
        readers = self.graph.readers().get(node.name, []) if node.op == "Pad" and not node.quant else []
        if any(reader.op == "max_pool" for reader in readers):
            # ONNX Runtime 1.30 merges padding of exactly zero into the pool, where it would never win.
            return tf.pad(*inputs, constant_values=1e-30)
        if node.op == "gelu":  # neither this nor the next two are in ONNX
            return inputs[0] * (0.5 + 0.5 * tf.math.erf(inputs[0] * 0.5**0.5))
        if node.op == "Expm1":
            return tf.exp(*inputs) - 1
        if node.op == "Log1p":
            return tf.math.log(1 + inputs[0])
        return super().compute(node, inputs)

    def weights(self, node: Node) -> tuple[Any, Any]:
        assert node.weights
        prefix = f"layer{len(self.slots)}"
        self.slots[prefix] = node
        kernel = tf.compat.v1.placeholder(tf.float32, _stored(node).shape, f"{prefix}_kernel")
        bias = tf.compat.v1.placeholder(tf.float32, node.weights.bias.shape, f"{prefix}_bias")
        # tf2onnx transposes a kernel back to ONNX's order, and the two transposes cancel.
        return kernel if node.op == "dense" else tf.transpose(kernel, (2, 3, 1, 0)), bias

    def is_depthwise(self, node: Node) -> bool:
        return False  # to ONNX it is a grouped convolution like any other

    def dense(self, node: Node, x: Any) -> Any:
        kernel, bias = self.weights(node)
        return tf.matmul(x, kernel) + bias

    def affine(self, node: Node, x: Any) -> Any:
        is_integer = len(node.shape) == 4 and node.quant and _input_scale(self.graph, node)
        return self.conv(node, x) if is_integer else super().affine(node, x)

    def by_channel(self, node: Node, values: np.ndarray) -> np.ndarray:
        # ONNX Runtime is slow to broadcast along three channels, and quick along a whole row of pixels.
        return np.tile(values, (node.shape[2] or 1, 1)) if node.sources == [INPUT] else values

    def quantise(self, node: Node, value: Any) -> Any:
        return value if node.name == INPUT else super().quantise(node, value)


def _input_scale(graph: Graph, node: Node) -> float | None:
    source = graph.nodes[node.sources[0]]
    return source.quant.scale if source.quant and source.name != INPUT else None


def _stored(node: Node) -> np.ndarray:
    assert node.weights
    return node.weights.kernel[0, 0] if node.op == "dense" else node.weights.kernel.transpose(3, 2, 0, 1)


def _convert(graph: Graph, batch: int | None, opset: int) -> tuple[onnx.ModelProto, dict[str, Node]]:
    executor = _Executor(graph)
    with tf.Graph().as_default() as traced:
        image = tf.compat.v1.placeholder(tf.float32, graph.input_shape(batch), INPUT)
        outputs = {tf.identity(value).name: name for name, value in executor(image).items()}
        slots = [f"{prefix}_{part}" for prefix in executor.slots for part in ("kernel", "bias")]
        inputs = {f"{name}:0": name for name in (INPUT, *slots)}
        try:
            converted = tfonnx.process_tf_graph(
                traced,
                opset=opset,
                input_names=list(inputs),
                output_names=list(outputs),
                tensors_to_rename=inputs | outputs,
            )
        except ValueError as error:
            raise InputError(f"ONNX opset {opset} cannot express this model ({one_line(error)})") from error
    model = optimizer.optimize_graph(converted, catch_errors=False).make_model("keras-resnet")
    if unknown := sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}):
        raise InputError(f"ONNX has no operator for {', '.join(unknown)}; replace the layers that use them")
    # Some runtimes refuse a file that so much as names an operator set that they lack.
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("", opset))
    return model, executor.slots


def _sign_activations(proto: onnx.GraphProto) -> None:
    """Unsigned about 128 is the same as signed about 0."""
    zeros = {node.input[2] for node in proto.node if node.op_type == "QuantizeLinear"}
    for tensor in (tensor for tensor in proto.initializer if tensor.name in zeros):
        tensor.CopyFrom(
            numpy_helper.from_array(np.array(int(numpy_helper.to_array(tensor)) - 128, np.int8), tensor.name)
        )


def _attach_weights(
    proto: onnx.GraphProto, graph: Graph, slots: dict[str, Node], float16: bool, symmetric: bool
) -> None:
    unpacking = []

    def constant(name: str, values: np.ndarray) -> str:
        proto.initializer.append(numpy_helper.from_array(values, name))
        return name

    def quantised(name: str, values: np.ndarray, step: np.ndarray, dtype: Any, axis: int) -> None:
        steps = step.reshape([-1 if index == axis else 1 for index in range(values.ndim)])
        whole = f"{name}_quantised"
        grid = [constant(f"{name}_scale", step), constant(f"{name}_zero", np.zeros(step.shape, dtype))]
        if symmetric:  # older TensorRT takes only float weights, and rounds them itself
            inputs = [constant(f"{name}_float", values.astype(np.float32)), *grid]
            unpacking.append(helper.make_node("QuantizeLinear", inputs, [whole], f"{name}_pack", axis=axis))
        else:
            constant(whole, np.rint(values / steps).astype(dtype))
        unpacking.append(
            helper.make_node("DequantizeLinear", [whole, *grid], [name], f"{name}_unpack", axis=axis)
        )

    for prefix, node in slots.items():
        assert node.weights
        kernel, bias, step = f"{prefix}_kernel", f"{prefix}_bias", node.weights.step
        if step is not None:
            quantised(kernel, _stored(node), step, np.int8, axis=int(node.op == "dense"))
        elif float16:
            half = constant(f"{kernel}_half", _stored(node).astype(np.float16))
            unpacking.append(helper.make_node("Cast", [half], [kernel], to=onnx.TensorProto.FLOAT))
        else:
            constant(kernel, _stored(node))
        if step is not None and not symmetric and (scale := _input_scale(graph, node)):
            quantised(bias, node.weights.bias, step * np.float32(scale), np.int32, axis=0)
        else:
            constant(bias, node.weights.bias)
    nodes = [*unpacking, *proto.node]
    del proto.node[:], proto.input[1:]
    proto.node.extend(nodes)
