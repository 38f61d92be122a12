"""Run the float graph on pictures, and keep what quantisation needs to know about each tensor."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from keras_resnet.errors import InputError
from keras_resnet.export.graph.execute import Executor
from keras_resnet.export.graph.fold import ADDITIONS
from keras_resnet.export.graph.nodes import Graph, Node
from keras_resnet.progress import track

BATCH = 8
PATCHES = 8192  # for each layer, drawn from all positions of all pictures
WILD = 4  # times the peak that nine pictures in ten stay under, in any tensor
MOST_WILD = 0.1  # more than this share are no exception
WIDEST_COVARIANCE = 8192  # beyond this many inputs to one output, the matrix would not fit in memory


@dataclass(frozen=True, eq=False)
class Moments:
    """Of the patches that a layer multiplies by its kernel, for each of its groups."""

    mean: np.ndarray  # groups × inputs
    covariance: np.ndarray | None  # groups × inputs × inputs
    count: int


@dataclass(frozen=True, eq=False)
class Extent:
    """How far a tensor's values reach, each as pictures × channels."""

    lows: np.ndarray
    highs: np.ndarray
    counts: np.ndarray  # of the values that suffer from rounding; a zero does not

    @property
    def peaks(self) -> np.ndarray:
        return np.maximum(self.highs, -self.lows)


@dataclass(frozen=True, eq=False)
class Statistics:
    extents: dict[str, Extent]  # for each float tensor
    moments: dict[str, Moments]  # for each node with weights


def calibrate(graph: Graph, images: np.ndarray) -> Statistics:
    """Without the rare picture that drives a network wild: room for it would leave the others no levels."""
    statistics = _measure(graph, images)
    peaks = [extent.peaks.max(axis=1) for extent in statistics.extents.values()]
    by_picture = np.stack([one for one in peaks if len(one) == len(images)])
    usual = np.quantile(by_picture, 0.9, axis=1, keepdims=True, method="lower")
    wild = ((by_picture > WILD * usual) & (usual > 0)).any(axis=0)
    return _measure(graph, images[~wild]) if 0 < wild.mean() <= MOST_WILD else statistics


def _measure(graph: Graph, images: np.ndarray) -> Statistics:
    random = np.random.default_rng(0)
    extents: dict[str, list[np.ndarray]] = defaultdict(list)
    patches: dict[str, list[np.ndarray]] = defaultdict(list)
    batches = np.array_split(images, -(-len(images) // BATCH))
    # Values that their one reader ignores need no room in the range.
    muted = {
        name
        for name, (reader, *others) in graph.readers().items()
        if not others and (reader.op == "Softmax" or (reader.op in ADDITIONS and reader.activation))
    }

    def watch(node: Node, inputs: list[Any], value: Any) -> None:
        if node.is_float and node.name not in muted:
            extents[node.name].append(_extent(value, value))
        for position, source in enumerate(node.inputs):
            if isinstance(source, str) and source in muted:
                extents[source].append(_telling_extent(node, inputs, position, value))
        if node.weights:
            patches[node.name].append(_patches(node, np.asarray(inputs[0]), PATCHES // len(batches), random))

    executor = Executor(graph)
    for batch in track(batches, "Calibrating"):
        outputs = executor(batch, watch)
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise InputError("the model gives NaN or infinity on the calibration pictures; train it again")
    return Statistics(
        {name: Extent(*np.concatenate(parts, axis=1)) for name, parts in extents.items()},
        {name: _moments(np.concatenate(patches.pop(name), axis=1)) for name in list(patches)},
    )


def _telling_extent(node: Node, inputs: list[Any], position: int, value: Any) -> np.ndarray:
    """The extent of an input to a softmax, or to a sum with a ReLU, as far as it changes the result."""
    term = inputs[position]
    if node.op == "Softmax":
        # This far behind the best, all classes together get under 2%; this far ahead, the best gets the rest.
        gap, best = float(np.log(50 * term.shape[-1])), tf.math.top_k(term, min(2, term.shape[-1])).values
        top = tf.minimum(best[..., :1], best[..., -1:] + gap)
        return _extent(tf.clip_by_value(term, top - gap, top), value)
    if term.shape != value.shape:
        return _extent(term, term)
    return _extent(tf.maximum(term, -tf.nn.relu(inputs[1 - position])), value)


def _extent(value: Any, effect: Any) -> np.ndarray:
    shape = (value.shape[0], -1, value.shape[-1]) if len(value.shape) > 1 else (1, -1, 1)
    value, live = tf.reshape(value, shape), tf.reshape(tf.abs(tf.sign(effect)), shape)
    return np.stack([tf.reduce_min(value, axis=1), tf.reduce_max(value, axis=1), tf.reduce_sum(live, axis=1)])


def _patches(node: Node, value: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Groups × patches × inputs, with the inputs in the kernel's order."""
    window = node.window
    assert node.weights and window.pads
    maps = np.pad(value if value.ndim == 4 else value[:, None, None], [(0, 0), *window.pads, (0, 0)])
    reach = [(size - 1) * dilation + 1 for size, dilation in zip(window.size, window.dilations, strict=True)]
    views = sliding_window_view(maps, reach, axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
    views = views[
        :, :: window.strides[0], :: window.strides[1], :: window.dilations[0], :: window.dilations[1]
    ]
    total = int(np.prod(views.shape[:3]))
    chosen = views[np.unravel_index(random.choice(total, min(count, total), replace=False), views.shape[:3])]
    grouped = chosen.reshape(*chosen.shape[:3], node.weights.groups, -1).transpose(3, 0, 1, 2, 4)
    return grouped.reshape(node.weights.groups, len(chosen), -1)


def _moments(patches: np.ndarray) -> Moments:
    _, count, width = patches.shape
    mean = patches.mean(axis=1, dtype=np.float64).astype(np.float32)
    patches -= mean[:, None]
    covariance = patches.transpose(0, 2, 1) @ patches / count if width <= WIDEST_COVARIANCE else None
    return Moments(mean, covariance, count)
