"""Muon (Jordan et al. 2024) for convolutions, and AdamW for the other weights.

Keras's own takes only matrices, and its inner workings differ from one version to the next.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
from keras import ops

FILTERS = 128  # evened out together; the cost of doing so grows with their square
QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
RIDGE = 1e-5  # of the trace; with it, the steps stay bounded in a GPU's TF32
ADAMS_RMS = 0.2  # with steps of this size, Adam's rates and decays serve Muon too
BETA_2, EPSILON = 0.999, 1e-7


class KernelMuon(keras.optimizers.Optimizer):
    """Evens out the singular values of each kernel's step, as a matrix with a column for each filter."""

    def __init__(self, learning_rate: Any, weight_decay: float, momentum: float) -> None:
        super().__init__(learning_rate=learning_rate, weight_decay=weight_decay, name="muon")
        self.momentum = momentum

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
            self.assign_sub(variable, rate * self._adam(gradient, momentum, *velocity))
        else:
            self.assign(momentum, gradient + momentum * self.momentum)
            with _in_full_precision():
                self.assign_sub(variable, _evened_out(gradient + momentum * self.momentum, rate))

    def _adam(self, gradient: Any, mean: Any, square: Any) -> Any:
        self.assign_add(mean, ops.subtract(gradient, mean) * (1 - self.momentum))
        self.assign_add(square, ops.subtract(ops.square(gradient), square) * (1 - BETA_2))
        count = ops.cast(self.iterations + 1, gradient.dtype)
        unbiasing = ops.sqrt(1 - ops.power(BETA_2, count)) / (1 - ops.power(float(self.momentum), count))
        return ops.multiply(mean, unbiasing) / (ops.sqrt(square) + EPSILON)


def _evened_out(kernel: Any, rate: Any) -> Any:
    matrix = ops.reshape(kernel, (-1, kernel.shape[-1]))
    rows, filters = matrix.shape
    size = rate * (ADAMS_RMS * math.sqrt(max(rows, min(filters, FILTERS))))
    parts = [matrix[:, at : at + FILTERS] for at in range(0, filters, FILTERS)]
    steps = [part @ (size * inverse_root(ops.transpose(part) @ part)) for part in parts]
    return ops.reshape(ops.concatenate(steps, axis=1), kernel.shape)


def inverse_root(gram: Any) -> Any:
    """The factor by which Newton-Schulz steps would take a matrix's singular values to about 1.

    Working on its small Gram matrix, they need two passes over the matrix itself in place of ten.
    """
    (a, b, c), identity = QUINTIC, ops.eye(gram.shape[0], dtype=gram.dtype)
    trace = ops.sum(gram * identity) + EPSILON**2
    gram, factor = gram / trace + RIDGE * identity, None
    for _ in range(ITERATIONS):
        step = a * identity + gram @ (b * identity + c * gram)
        factor = step if factor is None else factor @ step
        gram = step @ gram @ step
    return factor * ops.rsqrt(trace)


def _in_full_precision() -> AbstractContextManager[Any]:
    """A TPU would multiply in bfloat16, where the steps diverge."""
    if keras.backend.backend() != "jax":
        return nullcontext()
    import jax

    return jax.default_matmul_precision("float32")
