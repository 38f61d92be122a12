"""Muon (Jordan et al. 2024) for convolutions, and AdamW for the other weights.

Keras's own takes only matrices, and its inner workings differ from one version to the next.
"""

import math
from typing import Any

import keras
from keras import ops

FILTERS = 128  # evened out together; the cost of doing so grows with their square
QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
ADAMS_RMS = 0.2  # with steps of this size, Adam's rates and decays serve Muon too
BETA_2, EPSILON = 0.999, 1e-7


class KernelMuon(keras.optimizers.Optimizer):
    """Evens out the singular values of each kernel's step, as a matrix with a column for each filter."""

    def __init__(self, learning_rate: Any, weight_decay: float, momentum: float, matrix_dtype: str) -> None:
        super().__init__(learning_rate=learning_rate, weight_decay=weight_decay, name="muon")
        self.momentum, self.matrix_dtype = momentum, matrix_dtype

    # Keras names a saved optimizer by `__class__`, and a model must open where this package is absent.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return keras.optimizers.Muon

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"momentum": self.momentum, "adam_beta_1": self.momentum}

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        # A checkpoint holds these by their order.
        self._states = [
            [
                self.add_variable_from_reference(variable, name=name)
                for name in (["momentum"] if len(variable.shape) == 4 else ["momentum", "velocity"])
            ]
            for variable in variables
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        momentum, *velocity = self._states[self._get_variable_index(variable)]
        gradient, rate = ops.cast(gradient, variable.dtype), ops.cast(learning_rate, variable.dtype)
        if velocity:
            step = self._adam(gradient, momentum, *velocity)
        else:
            self.assign_add(momentum, gradient + momentum * (self.momentum - 1))
            step = self._muon(gradient + momentum * self.momentum)
        self.assign_sub(variable, rate * step)

    def _adam(self, gradient: Any, mean: Any, square: Any) -> Any:
        self.assign_add(mean, ops.subtract(gradient, mean) * (1 - self.momentum))
        self.assign_add(square, ops.subtract(ops.square(gradient), square) * (1 - BETA_2))
        count = ops.cast(self.iterations + 1, gradient.dtype)
        unbiasing = ops.sqrt(1 - ops.power(BETA_2, count)) / (1 - ops.power(float(self.momentum), count))
        return ops.multiply(mean, unbiasing) / (ops.sqrt(square) + EPSILON)

    def _muon(self, kernel: Any) -> Any:
        matrix = ops.cast(ops.reshape(kernel, (-1, kernel.shape[-1])), self.matrix_dtype)
        rows, filters = matrix.shape
        parts = [_evened_out(matrix[:, at : at + FILTERS]) for at in range(0, filters, FILTERS)]
        step = ops.reshape(ops.cast(ops.concatenate(parts, axis=1), kernel.dtype), kernel.shape)
        return step * (ADAMS_RMS * math.sqrt(max(rows, min(filters, FILTERS))))


def _evened_out(matrix: Any) -> Any:
    """Newton-Schulz steps, which take every singular value to about 1."""
    tall, (a, b, c) = matrix.shape[0] > matrix.shape[1], QUINTIC
    x = ops.transpose(matrix) if tall else matrix
    x = x / (ops.cast(ops.sqrt(ops.sum(ops.square(ops.cast(x, "float32")))), x.dtype) + EPSILON)
    for _ in range(ITERATIONS):
        gram = x @ ops.transpose(x)
        x = a * x + (b * gram + c * gram @ gram) @ x
    return ops.transpose(x) if tall else x
