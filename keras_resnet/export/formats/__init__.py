"""One record for each format. Its module, which starts a framework, has `write` and `operators`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from keras_resnet.inference.runtimes import READERS, Runtime

PRECISIONS = ("float32", "float16", "int8")


@dataclass(frozen=True)
class Format:
    name: str
    suffix: str | None  # None for a folder
    precisions: tuple[str, ...] = PRECISIONS
    batch: int | None = None  # by default; None leaves it free
    fixed_size: bool = False
    rounds_softmax: bool = False  # whether its int8 form gives classes without using floats

    @property
    def reader(self) -> Callable[[Path, int], Runtime]:
        return READERS[self.name]

    @property
    def writer(self) -> Any:
        return import_module(f"{__name__}.{self.name}")

    def file_name(self, precision: str) -> str:
        ending = "" if precision == "float32" else f".{precision}"
        return f"model{ending}{self.suffix}" if self.suffix else self.name


ONNX = Format("onnx", ".onnx")
TFLITE = Format("tflite", ".tflite", batch=1, fixed_size=True, rounds_softmax=True)  # as phones want it
SAVEDMODEL = Format("savedmodel", None, ("float32",))
FORMATS = {format.name: format for format in (ONNX, TFLITE, SAVEDMODEL)}
