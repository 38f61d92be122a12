"""Run the float graph on pictures, and keep what quantisation needs to know about each tensor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_resnet.errors import InputError
from keras_resnet.export.execute import Executor
from keras_resnet.export.graph import Graph, Node
from keras_resnet.progress import track

BATCH = 8
PATCHES = 8192  # for each layer, drawn from all positions of all pictures
WIDEST_COVARIANCE = 8192  # beyond this many inputs to one output, the matrix would not fit in memory


@dataclass(frozen=True, eq=False)
class Moments:
    """Of the patches that a layer multiplies by its kernel, for each of its groups."""

    mean: np.ndarray  # groups × inputs
    covariance: np.ndarray | None  # groups × inputs × inputs
    count: int


@dataclass(frozen=True, eq=False)
class Statistics:
    lows: dict[str, np.ndarray]  # for each tensor, pictures × channels
    highs: dict[str, np.ndarray]
    moments: dict[str, Moments]  # for each node with weights


def calibrate(graph: Graph, images: np.ndarray) -> Statistics:
    random = np.random.default_rng(0)
    readers = graph.readers()
    lows: dict[str, list[np.ndarray]] = {}
    highs: dict[str, list[np.ndarray]] = {}
    patches: dict[str, list[np.ndarray]] = {}
    batches = np.array_split(images, -(-len(images) // BATCH))

    def watch(node: Node, tensor: Any) -> None:
        if not node.is_float:
            return
        value = np.asarray(tensor)
        by_channel = (
            value.reshape(len(value), -1, value.shape[-1]) if value.ndim > 1 else value.reshape(1, -1, 1)
        )
        lows.setdefault(node.name, []).append(by_channel.min(axis=1))
        highs.setdefault(node.name, []).append(by_channel.max(axis=1))
        for reader in readers[node.name]:
            if reader.weights:
                patches.setdefault(reader.name, []).append(
                    _patches(reader, value, PATCHES // len(batches), random)
                )

    executor = Executor(graph)
    for batch in track(batches, "Calibrating"):
        outputs = executor(batch, watch)
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise InputError("the model gives NaN or infinity on the calibration pictures; train it again")
    return Statistics(
        {name: np.concatenate(parts) for name, parts in lows.items()},
        {name: np.concatenate(parts) for name, parts in highs.items()},
        {name: _moments(np.concatenate(patches.pop(name), axis=1)) for name in list(patches)},
    )


def _patches(node: Node, value: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Groups × patches × inputs, with the inputs in the kernel's order."""
    assert node.weights
    window = node.window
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
