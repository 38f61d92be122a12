"""Write a graph as TFLite, with built-in operators only."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.tools import flatbuffer_utils

from keras_resnet.card import Card
from keras_resnet.errors import InputError
from keras_resnet.export.formats import TFLITE
from keras_resnet.export.formats.metadata import write_with_metadata
from keras_resnet.export.graph.execute import Executor
from keras_resnet.export.graph.nodes import INPUT, Graph, Node
from keras_resnet.export.options import Options
from keras_resnet.text import one_line


def operators(path: Path) -> list[str]:
    model: Any = flatbuffer_utils.convert_bytearray_to_object(path.read_bytes())
    return [
        str(flatbuffer_utils.opcode_to_name(model, op.opcodeIndex)) for op in model.subgraphs[0].operators
    ]


def write(graph: Graph, path: Path, card: Card | None, options: Options, float16: bool = False) -> None:
    module = tf.Module()
    signature = [tf.TensorSpec(graph.input_shape(options.batch_for(TFLITE)), name=INPUT)]
    executor = _Executor(graph)
    module.weights = executor.use_variables()  # the converter goes through a SavedModel
    module.serve = tf.function(lambda image: executor(image), signature, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [module.serve.get_concrete_function()], module
    )
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if float16:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    if graph.nodes[INPUT].quant:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.inference_input_type = tf.int8 if options.integer_only else tf.uint8
        if all(graph.nodes[end].quant for end in graph.outputs.values()):
            converter.inference_output_type = converter.inference_input_type
    try:
        content = converter.convert()
    except Exception as error:  # the converter's own error has no public name
        missing = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op", str(error))))) or one_line(error)
        raise InputError(
            f"TFLite has no built-in operator for {missing}; replace the layers that use it"
        ) from error
    model = flatbuffer_utils.read_model_from_bytearray(content)
    _name_ends(model, list(graph.outputs))
    write_with_metadata(model, path, card)


def _name_ends(model: Any, outputs: list[str]) -> None:
    """Give tensors their names and order, for the many runtimes that do not read signatures."""
    (signature,) = model.signatureDefs
    for end in (*signature.inputs, *signature.outputs):
        model.subgraphs[0].tensors[end.tensorIndex].name = end.name
    places = {end.name.decode(): end.tensorIndex for end in signature.outputs}
    model.subgraphs[0].outputs = [places[name] for name in outputs]


class _Executor(Executor):
    """Marks every quantised tensor, so that the converter keeps our ranges and our rounding."""

    def weights(self, node: Node) -> tuple[Any, Any]:
        assert node.weights
        (kernel, bias), step = super().weights(node), node.weights.step
        if step is not None:
            kernel = tf.quantization.fake_quant_with_min_max_vars_per_channel(
                kernel, -127 * step, 127 * step, narrow_range=True
            )
        return kernel, bias

    def is_depthwise(self, node: Node) -> bool:
        assert node.weights
        return node.weights.is_depthwise

    def dense(self, node: Node, x: Any) -> Any:
        assert node.weights
        rounded = node.quant or node.weights.step is not None
        return self._as_conv(node, x) if rounded else super().dense(node, x)

    def affine(self, node: Node, x: Any) -> Any:
        return self._as_conv(node, x) if node.quant else super().affine(node, x)

    def _as_conv(self, node: Node, x: Any) -> Any:
        """Every runtime allows a convolution a scale for each channel; older ones allow nothing else one."""
        if len(node.shape) == 4:
            return self.conv(node, x)
        source = self.graph.nodes[node.sources[0]]
        y = self.conv(node, self.quantise(source, tf.reshape(x, (-1, 1, 1, x.shape[-1]))))
        return tf.reshape(self.quantise(node, y), (-1, node.shape[-1]))

    def padding(self, node: Node, x: Any) -> tuple[Any, Any]:
        x, padding = super().padding(node, x)
        if isinstance(padding, str):
            return x, padding
        source = self.graph.nodes[node.sources[0]]
        fill = max(node.window.fill, source.quant.low if source.quant else np.finfo(np.float32).min)
        return self.quantise(source, tf.pad(x, padding, constant_values=fill)), "VALID"
