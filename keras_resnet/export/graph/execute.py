"""Run a graph with TensorFlow operators: on arrays to calibrate, and on symbols to write a format."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_resnet.export.graph.nodes import INPUT, NO_PADS, Graph, Node


class Executor:
    """Each format overrides the few operators that its converter wants spelled differently."""

    says_same = True  # whether padding that equals "same" is called that

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._held: dict[str, tuple[Any, Any]] = {}

    def __call__(
        self, image: Any, watch: Callable[[Node, list[Any], Any], None] | None = None
    ) -> dict[str, Any]:
        uses = self.graph.uses()
        values: dict[str, Any] = {}
        for node in self.graph.nodes.values():
            inputs = [values[source] if isinstance(source, str) else source for source in node.inputs]
            value = tf.cast(image, tf.float32) if node.name == INPUT else self.compute(node, inputs)
            values[node.name] = self.quantise(node, value)
            if watch:
                watch(node, inputs, values[node.name])
            uses.subtract(node.sources)
            for source in node.sources:
                if not uses[source]:
                    values.pop(source, None)
        return {name: values[end] for name, end in self.graph.outputs.items()}

    def compute(self, node: Node, inputs: list[Any]) -> Any:
        if node.op in ("conv", "dense", "affine", "max_pool", "hard_swish"):
            value = getattr(self, node.op)(node, *inputs)
        else:
            assert node.call
            value = node.call(inputs)
        return getattr(tf.nn, node.activation)(value) if node.activation else value

    def quantise(self, node: Node, value: Any) -> Any:
        if not node.quant:
            return value
        return tf.quantization.fake_quant_with_min_max_args(value, node.quant.low, node.quant.high)

    def use_variables(self) -> list[tf.Variable]:
        """For a SavedModel, which stores a variable once, and copies a constant along with each graph."""
        for node in self.graph.nodes.values():
            if node.weights:
                kernel, bias = node.weights.kernel, node.weights.bias
                self._held[node.name] = tf.Variable(kernel, False), tf.Variable(bias, False)
        return [variable for pair in self._held.values() for variable in pair]

    def weights(self, node: Node) -> tuple[Any, Any]:
        assert node.weights
        if node.name not in self._held:
            self._held[node.name] = tf.constant(node.weights.kernel), tf.constant(node.weights.bias)
        return self._held[node.name]

    def padding(self, node: Node, x: Any) -> tuple[Any, Any]:
        """The input, and the `padding` argument to go with it."""
        window = node.window
        if window.pads == NO_PADS:
            return x, "VALID"
        if window.pads is None or (self.says_same and window.pads == window.same_pads(x.shape)):
            return x, "SAME"
        return x, [[0, 0], *map(list, window.pads), [0, 0]]

    def conv(self, node: Node, x: Any) -> Any:
        kernel, bias = self.weights(node)
        x, padding = self.padding(node, x)
        strides, dilations = ([1, *pair, 1] for pair in (node.window.strides, node.window.dilations))
        if self.is_depthwise(node):
            kernel = tf.reshape(kernel, (*kernel.shape[:2], x.shape[-1], -1))
            y = tf.compat.v1.nn.depthwise_conv2d_native(x, kernel, strides, padding, dilations=dilations)
        else:
            y = tf.nn.conv2d(x, kernel, strides, padding, dilations=dilations)
        return self.biased(y, bias, grouped=kernel.shape[2] != x.shape[-1])

    def biased(self, y: Any, bias: Any, grouped: bool) -> Any:
        return tf.nn.bias_add(y, bias)

    def is_depthwise(self, node: Node) -> bool:
        assert node.weights
        # The depthwise kernel for CPUs passes over its `dilations` argument.
        return node.weights.is_depthwise and node.window.dilations == (1, 1)

    def dense(self, node: Node, x: Any) -> Any:
        kernel, bias = self.weights(node)
        return tf.nn.bias_add(tf.matmul(x, tf.reshape(kernel, kernel.shape[2:])), bias)

    def affine(self, node: Node, x: Any) -> Any:
        assert node.weights
        scale, shift = (
            self.by_channel(node, part.ravel()) for part in (node.weights.kernel, node.weights.bias)
        )
        x = x if np.all(scale == 1) else x * scale
        return x + shift if shift.any() else x

    def by_channel(self, node: Node, values: np.ndarray) -> np.ndarray:
        return values

    def max_pool(self, node: Node, x: Any) -> Any:
        x, padding = self.padding(node, x)
        return tf.nn.max_pool2d(x, node.window.size, node.window.strides, padding)

    def hard_swish(self, node: Node, x: Any) -> Any:
        return x * tf.nn.relu6(x + 3.0) * (1 / 6)
