"""Hints: a teacher's features, which a student learns to predict beside its targets."""

from typing import Any

import keras
import numpy as np
from keras import ops
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from keras_resnet.models.backbone import last_map
from keras_resnet.models.layers import HEAD
from keras_resnet.tasks.base import Head

HINTS = 256  # principal components of the teacher's features, which say far more than a few scores do
HINT_WEIGHT = 6.0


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
