"""What can be asked of an export. Checking it starts no framework."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, get_args

from keras_resnet.card import ResizeRule
from keras_resnet.errors import InputError

Format = Literal["onnx", "tflite", "savedmodel"]
Precision = Literal["float32", "float16", "int8"]
FORMATS: tuple[Format, ...] = get_args(Format)
PREPROCESSING = ("none", "unit", "tf", "torch", "caffe")
OPSETS = range(13, 19)  # from the first with a scale for each channel to the last that tf2onnx knows
FEWEST_PICTURES = 10  # to calibrate on, and as many again to check on


@dataclass(frozen=True)
class Target:
    format: Format
    precision: Precision
    path: Path


@dataclass(frozen=True)
class Options:
    """The keyword arguments that every export function takes; docs/export.md describes them."""

    size: int | tuple[int, int] | None = None
    batch: int | Literal["dynamic"] | None = None
    opset: int = 17
    labels: Sequence[str] | None = None
    resize: ResizeRule | None = None
    preprocess: str | Callable[[Any], Any] | None = None
    calibration_pictures: int = 100
    check_pictures: int = 1000
    min_accuracy_kept: float = 0.99
    min_agreement: float = 0.97

    def __post_init__(self) -> None:
        sides = self.size if isinstance(self.size, tuple | list) and len(self.size) == 2 else [self.size]
        if self.size is not None and not all(_is_count(side) for side in sides):
            raise InputError(f"size must be a number of pixels or (height, width), not {self.size!r}")
        if self.batch not in (None, "dynamic") and not _is_count(self.batch):
            raise InputError(f"batch must be 'dynamic' or a number from 1 up, not {self.batch!r}")
        if self.opset not in OPSETS:
            raise InputError(f"opset must be from {OPSETS[0]} to {OPSETS[-1]}, not {self.opset!r}")
        if isinstance(self.labels, str | Path):
            raise InputError("labels must be a list with a name for each class")
        if not (self.preprocess in (None, *PREPROCESSING) or callable(self.preprocess)):
            raise InputError(f"preprocess must be one of {', '.join(PREPROCESSING)}, not {self.preprocess!r}")
        for name in ("calibration_pictures", "check_pictures"):
            if not _is_count(getattr(self, name), FEWEST_PICTURES):
                raise InputError(f"{name} must be {FEWEST_PICTURES} or more, not {getattr(self, name)!r}")
        for name in ("min_accuracy_kept", "min_agreement"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {getattr(self, name)!r}")

    @property
    def height_and_width(self) -> tuple[int, int] | None:
        if self.size is None:
            return self.resize.size if self.resize else None
        height, width = self.size if isinstance(self.size, tuple | list) else (self.size, self.size)
        return int(height), int(width)

    def batch_for(self, format: Format) -> int | None:
        if self.batch is None:
            return 1 if format == "tflite" else None  # phones and microcontrollers want fixed shapes
        return None if self.batch == "dynamic" else int(self.batch)


def _is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
