"""The mean and standard deviation that a model takes off its 0-255 input."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_resnet.errors import InputError


@dataclass(frozen=True, eq=False)
class Scaling:
    """In 0-1 units. Each is one number, one per channel, or an array the shape of a picture."""

    mean: Any
    std: Any

    def replace(self, mean: Any, std: Any) -> "Scaling":
        """With the user's values, where there are any."""
        return Scaling(self.mean if mean is None else mean, self.std if std is None else std)

    def spread(self, channels: int) -> "Scaling":
        """RGB statistics for other inputs: repeated across more channels, and averaged for fewer."""

        def across(values: Any) -> Any:
            if np.shape(values) != (3,):
                return values
            return np.resize(values, channels) if channels >= 3 else np.mean(values)

        return Scaling(across(self.mean), across(self.std))

    def check(self, input_shape: tuple[int | None, ...]) -> None:
        for argument, given in (("mean", self.mean), ("std", self.std)):
            values = np.asarray(given)
            if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
                raise InputError(f"{argument} must hold finite numbers")
            if values.shape not in ((), input_shape[-1:], input_shape):
                raise InputError(
                    f"{argument} has shape {values.shape}; with input_shape={input_shape} give one number, "
                    "one per channel, or an array of the input's full, fixed shape"
                )
            if np.abs(values).max() > 1:
                raise InputError(f"{argument} is in 0-1 units but reaches {values.max():g}; divide it by 255")
        if np.min(self.std) <= 0:
            raise InputError("std must be above zero")

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """The scale and offset of a Rescaling layer."""
        mean, std = np.asarray(self.mean, "float64"), np.asarray(self.std, "float64")
        return np.asarray(1 / (255 * std), "float32"), np.asarray(0 - mean / std, "float32")

    @classmethod
    def from_affine(cls, scale: Any, offset: Any) -> "Scaling":
        std = np.minimum(1 / (255 * np.asarray(scale, "float64")), 1)  # rounding must not carry 1 past 1
        return cls(-np.asarray(offset, "float64") * std, std)

    def checksum(self) -> str:
        return f"{zlib.crc32(b''.join(values.astype('<f4').tobytes() for values in self.affine())):08x}"


IMAGENET = Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CENTRED = Scaling(0.5, 0.5)
CAFFE = Scaling((123.68 / 255, 116.779 / 255, 103.939 / 255), 1 / 255)
