"""Muon for convolutions. Keras's own takes only matrices, and leaves every other weight to Adam."""

import math
from typing import Any

import keras
from keras import ops

FILTERS = 128  # evened out together; the cost of doing so grows with their square


class KernelMuon(keras.optimizers.Muon):
    """Evens out the singular values of each kernel's step, as a matrix with a column for each filter."""

    def __init__(self, *arguments: Any, matrix_dtype: str = "float32", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.matrix_dtype = matrix_dtype

    # Keras names a saved optimizer by `__class__`, and a model must open where this package is absent.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return keras.optimizers.Muon

    def _should_use_adamw(self, variable: Any) -> bool:
        return len(variable.shape) != 4

    def zeropower_via_newtonschulz5(self, x: Any, steps: int) -> Any:
        matrix = ops.cast(_as_matrix(x), self.matrix_dtype)
        even_out = super().zeropower_via_newtonschulz5
        parts = [even_out(matrix[:, at : at + FILTERS], steps) for at in range(0, x.shape[-1], FILTERS)]
        return ops.reshape(ops.cast(ops.concatenate(parts, axis=1), x.dtype), x.shape)

    def lr_adjust(self, x: Any) -> Any:
        rows = math.prod(x.shape[:-1])
        return x * (self.rms_rate * math.sqrt(max(rows, min(x.shape[-1], FILTERS))))


def _as_matrix(kernel: Any) -> Any:
    return ops.reshape(kernel, (-1, kernel.shape[-1]))
