"""Learning from a teacher. Its answers to augmented batches are worked out once, for every student."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from keras_resnet.data.batches import TrainingBatches
from keras_resnet.data.parallel import THREADS, ordered_map
from keras_resnet.data.streams import stream
from keras_resnet.files import atomic
from keras_resnet.models.backbone import last_map
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import track
from keras_resnet.tasks.base import Head
from keras_resnet.training.probe import pooled_body

HINTS = 256  # principal components of the teacher's features, which say far more than a few scores do
HINT_WEIGHT = 6.0
MOST_CELLS = 5  # along a side of the hints' map
FEWEST_BATCHES, MOST_BATCHES = 32, 2000  # longer training goes over them again
FITTED_STEPS = 16

Size = tuple[int, int]
# From a batch of pictures to logits, and features as pictures × rows × columns × channels.
Answering = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def resampled(features: Any, cells: tuple[int, ...]) -> Any:
    features = ops.cast(features, "float32")
    for axis, count in enumerate(cells, 1):
        if features.shape[axis] != count:
            # An antialiased bilinear resize, as a product of matrices, because XLA has no other.
            step = ops.cast(length := ops.shape(features)[axis], "float32") / count
            centres = (ops.arange(count, dtype="float32") + 0.5) * step
            distances = ops.cast(ops.arange(length), "float32")[:, None] + 0.5 - centres
            weights = ops.relu(1 - ops.abs(distances) / ops.maximum(step, 1))
            features = ops.moveaxis(
                ops.tensordot(features, weights / ops.sum(weights, 0), [[axis], [0]]), -1, axis
            )
    return features


@dataclass(frozen=True, eq=False)
class DistillationBatches:
    views: TrainingBatches  # a step gives the same crops at any size
    logits: np.ndarray  # steps × batch × outputs
    hints: np.ndarray  # steps × batch × rows × columns × components, on disk; pooled, their mean square is 1

    @classmethod
    def read(cls, file: Path, views: TrainingBatches) -> "DistillationBatches":
        stored = np.load(file, "r")
        return cls(views, stored["logits"], stored["hints"])

    def batch(self, step: int, size: Size) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """Pictures and hints, and targets that are half the labels and half the teacher's outputs."""
        step %= len(self.hints)
        images, labels = self.views.batch(step, size)
        return (images, self.hints[step]), (labels + self.views.split.task.activate(self.logits[step])) / 2

    def stream(self, start: int, stop: int, size: Size) -> Any:
        return stream(lambda step: self.batch(step, size), range(start, stop), THREADS)


def hint_axes(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their centre, and principal axes along which their mean square is 1."""
    components = PCA(min(HINTS, *features.shape), random_state=0).fit(features)
    return components.mean_, components.components_.T / (components.transform(features).std() or 1)


def regression(features: np.ndarray, answers: np.ndarray) -> Head:
    ridge = Ridge(0.1 * len(features) * features.var(0).mean() + 1e-9).fit(features, answers)
    return [
        ridge.coef_.reshape(answers.shape[1], -1).T.astype(np.float32),
        np.float32(ridge.intercept_).reshape(-1),
    ]


def write_answers(
    file: Path, teacher: Answering, views: TrainingBatches, size: Size, batches: int, seconds: float
) -> None:
    """The teacher's answers to so many `batches` at `size`; given finite `seconds`, to as many as fit."""
    answers = map(teacher, ordered_map(lambda step: views.batch(step, size)[0], range(MOST_BATCHES), THREADS))
    sample = [next(answers)]  # which pays for tracing
    began = time.monotonic()
    sample += islice(answers, FEWEST_BATCHES - 1)
    affordable = seconds * len(sample) / (time.monotonic() - began)
    count = int(np.clip(batches if affordable == math.inf else affordable, FEWEST_BATCHES, MOST_BATCHES))

    pooled = np.concatenate([maps.mean((1, 2)) for _, maps in sample])
    centre, axes = hint_axes(pooled)
    logits, maps = sample[0]
    row = np.dtype([("logits", "f4", logits.shape), ("hints", "f2", (*maps.shape[:-1], axes.shape[1]))])
    with atomic(file) as draft, draft.open("wb") as written:
        header = {"descr": row.descr, "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(written, header)
        for logits, maps in track(islice(chain(sample, answers), count), "Asking", count):
            written.write(np.array((logits, np.tensordot(maps - centre, axes, 1)), row).tobytes())


def fit_heads(student: keras.Model, batches: DistillationBatches, size: Size) -> tuple[Head, Head]:
    """Regressions from the student's pooled features to the teacher's logits, and to its hints."""
    body, steps = pooled_body(student), range(FITTED_STEPS)
    # After a cut the norms' stored statistics are stale, and training will use the batch's.
    images = (batches.batch(step, size)[0][0].astype(np.float32) for step in steps)
    features = np.concatenate([ops.convert_to_numpy(body(batch, training=True)) for batch in images])
    pooled = batches.hints[steps].mean((2, 3), dtype=np.float32)
    answers = np.concatenate(np.concatenate([batches.logits[steps], pooled], axis=-1))
    width = batches.logits.shape[-1]
    kernels, biases = (np.split(part, [width], -1) for part in regression(features, answers))
    return [kernels[0], biases[0]], [kernels[1], biases[1]]


class _HintLoss(keras.layers.Layer):
    """Passes the pooled features on, and adds to the loss how badly their map predicts the teacher's."""

    def __init__(self, start: Head, cell_variance: float, weight: float) -> None:
        super().__init__(dtype="float32")
        self.kernel, self.bias = (self.add_weight(shape=part.shape, initializer="zeros") for part in start)
        self.set_weights(start)
        self.cell_variance, self.strength = cell_variance, weight

    def compute_output_spec(self, pooled: Any, features: Any, hints: Any) -> Any:
        return keras.KerasTensor(pooled.shape)

    def call(self, pooled: Any, features: Any, hints: Any) -> Any:
        errors = (
            ops.tensordot(resampled(features, tuple(hints.shape[1:3])), self.kernel, 1) + self.bias - hints
        )
        overall = ops.mean(ops.square(ops.mean(errors, (1, 2))))
        self.add_loss(self.strength * (overall + ops.mean(ops.square(errors)) / self.cell_variance))
        return pooled


def with_hint_loss(
    student: keras.Model, sample: np.ndarray, start: Head, weight: float = HINT_WEIGHT
) -> keras.Model:
    """A model that shares the student's layers, and takes pictures with hints like those of the `sample`."""
    hint = _HintLoss(start, float(sample.var(dtype=np.float32)) or 1, weight)
    head, hints = student.get_layer(HEAD), keras.Input(sample.shape[1:])
    return keras.Model((student.input, hints), head(hint(head.input, last_map(student), hints)))
