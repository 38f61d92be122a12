"""The few weights with which a model tells that a picture is unlike those it was trained on."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy

UNKNOWN = "unknown"  # the name of its output
UNKNOWN_FROM = 0.5


@dataclass(frozen=True)
class Detector:
    """`training/novelty.py` fits one, and `models/unknown.py` turns it into layers."""

    layers: tuple[str, ...]  # whose outputs it reads
    content: bytes  # its arrays, as safetensors
    checksum: int  # of the model's weights, as it says nothing about any others

    @classmethod
    def of(cls, layers: tuple[str, ...], arrays: Mapping[str, Any], checksum: int) -> "Detector":
        plain = {name: np.ascontiguousarray(values, np.float32) for name, values in arrays.items()}
        return cls(layers, safetensors.numpy.save(plain), checksum)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return safetensors.numpy.load(self.content)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"content": base64.b64encode(self.content).decode()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Detector":
        return cls(tuple(stored["layers"]), base64.b64decode(stored["content"]), stored["checksum"])
