"""Rescale channels so that each fills its tensor's range, without changing what the graph computes.

A tensor has one int8 scale, so a channel far quieter than its loudest neighbour is left with few levels.
ReLU, pooling and addition commute with a positive factor on each channel, so the layers that write a channel
can make it louder and those that read it can undo that (Nagel et al. 2019). Here a whole residual stream
is rescaled together.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from keras_resnet.export.graph.nodes import Graph, Node
from keras_resnet.export.int8.calibrate import Moments, Statistics

QUIETEST = 1 / 32  # a channel that was silent during calibration may not be so later


def equalise(graph: Graph, statistics: Statistics, strength: float) -> tuple[Graph, Statistics]:
    """At `strength` 0 all channels meet weights of one size; at 1 those that can be trusted peak alike."""
    nodes, readers = dict(graph.nodes), graph.readers()
    extents, moments = dict(statistics.extents), dict(statistics.moments)
    for stream in _streams(graph):
        layers = [reader.name for name in stream for reader in readers[name] if reader.weights]
        emphasis = np.maximum(_importance([nodes[name] for name in layers]), 1e-4)
        gains = emphasis * _boost([extents[name].peaks * emphasis for name in stream], strength)
        gains /= np.median(gains)
        for name in stream:
            extents[name] = replace(
                extents[name], lows=extents[name].lows * gains, highs=extents[name].highs * gains
            )
            if weights := nodes[name].weights:
                nodes[name] = replace(nodes[name], weights=weights.scale_outputs(gains))
        for name in layers:
            if weights := nodes[name].weights:
                nodes[name] = replace(nodes[name], weights=weights.scale_inputs(1 / gains))
                moments[name] = _louder(moments[name], gains)
    return Graph(nodes, graph.outputs), Statistics(extents, moments)


def _boost(tensors: list[np.ndarray], strength: float) -> np.ndarray:
    """A factor for each channel, from its peak in each picture in each tensor of a stream."""
    # The highest peak is kept out of the loudness, so that it shows how far a new picture may overshoot.
    second, first = np.stack([np.sort(peaks, axis=0)[-2:] for peaks in tensors], axis=1)
    loudest = np.maximum(second.max(axis=1, keepdims=True), 1e-20)
    loudness, seen = (np.maximum(peaks / loudest, QUIETEST).max(axis=0) for peaks in (second, first))
    # Late channels wait for one kind of thing, and a few pictures say little about how loud they get.
    surprise = np.quantile(np.log(seen / loudness), 0.99)
    return loudness ** np.float32(-strength / (1 + surprise**2))


def _importance(layers: list[Node]) -> np.ndarray:
    """The size of the weights that each channel meets in these layers, as a share of the largest."""
    total: Any = 0
    for weights in (layer.weights for layer in layers if layer.weights):
        power = np.square(weights.kernel).sum(axis=(0, 1))
        by_channel = power.reshape(len(power), weights.groups, -1).sum(axis=2).T.ravel()
        total = total + by_channel / max(by_channel.mean(), 1e-30)
    return np.sqrt(total / max(np.max(total), 1e-30)).astype(np.float32)


def _streams(graph: Graph) -> list[list[str]]:
    """Sets of tensors that must share their factors, and that only layers with weights write and read."""
    streams = {name: [name] for name in graph.nodes}
    passing = {node.name for node in graph.nodes.values() if _passes_factors(node, graph)}
    for node in graph.nodes.values():
        for source in node.sources if node.name in passing else ():
            if streams[source] is not streams[node.name]:
                joined = streams[source] + streams[node.name]
                streams.update(dict.fromkeys(joined, joined))
    readers = graph.readers()

    def is_free(node: Node) -> bool:
        read = all(reader.weights or reader.name in passing for reader in readers[node.name])
        written = bool(node.weights or node.name in passing) and node.activation != "relu6"
        return read and written and node.name not in graph.outputs.values()

    distinct = {stream[0]: stream for stream in streams.values()}.values()
    return [stream for stream in distinct if all(is_free(graph.nodes[name]) for name in stream)]


def _passes_factors(node: Node, graph: Graph) -> bool:
    """Whether factors on the channels of its inputs come out unchanged. Trying it covers every operator."""
    sources = [graph.nodes[name] for name in node.sources]
    if node.op == "max_pool":
        return True
    if not node.call or not all(_has_channels(other, node.shape[-1:]) for other in (node, *sources)):
        return False
    random = np.random.default_rng(0)
    factors = random.uniform(0.5, 2, node.shape[-1]).astype(np.float32)
    # Large and of both signs, to meet any threshold.
    probes = {source.name: 40 * random.random((1, *source.shape[1:]), np.float32) - 20 for source in sources}
    plain, scaled = (
        np.asarray(
            node.call([probes[item] * gain if isinstance(item, str) else item for item in node.inputs])
        )
        for gain in (np.float32(1), factors)
    )
    return np.allclose(plain * factors, scaled, rtol=1e-4, atol=1e-4)


def _has_channels(node: Node, channels: tuple[int, ...]) -> bool:
    shape = node.shape
    return node.is_float and len(shape) > 1 and shape[0] is None and all(shape[1:]) and shape[-1:] == channels


def _louder(moments: Moments, gains: np.ndarray) -> Moments:
    groups, inputs = moments.mean.shape
    factors = np.tile(gains.reshape(groups, -1), inputs * groups // len(gains))
    covariance = moments.covariance
    if covariance is not None:
        covariance = covariance * factors[:, :, None] * factors[:, None]
    return Moments(moments.mean * factors, covariance, moments.count)
