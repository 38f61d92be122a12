"""Muon for convolutions. Keras's own takes only matrices, and leaves every other weight to Adam."""

from typing import Any

import keras


class KernelMuon(keras.optimizers.Muon):
    """Evens out the singular values of each kernel's step, as a matrix with a column for each filter."""

    def __init__(self, *arguments: Any, matrix_dtype: str = "float32", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.matrix_dtype = matrix_dtype

    def _should_use_adamw(self, variable: Any) -> bool:
        return len(variable.shape) != 4

    def zeropower_via_newtonschulz5(self, x: Any, steps: int) -> Any:
        matrix = keras.ops.cast(_as_matrix(x), self.matrix_dtype)
        evened = super().zeropower_via_newtonschulz5(matrix, steps)
        return keras.ops.reshape(keras.ops.cast(evened, x.dtype), x.shape)

    def lr_adjust(self, x: Any) -> Any:
        return keras.ops.reshape(super().lr_adjust(_as_matrix(x)), x.shape)


def _as_matrix(kernel: Any) -> Any:
    return keras.ops.reshape(kernel, (-1, kernel.shape[-1]))
