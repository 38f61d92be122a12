"""What can be asked of an export. Checking it starts no framework."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from keras_resnet.card import checked_labels
from keras_resnet.errors import InputError, check_choice, check_number, positive
from keras_resnet.export.formats import Format
from keras_resnet.files import StrPath
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks import Task, get_task

PREPROCESSING = ("none", "unit", "tf", "torch", "caffe")
OPSETS = (13, 18)  # from the first with a scale for each channel to the last that tf2onnx knows
FEWEST_PICTURES = 10  # to calibrate on, and as many again to check on


@dataclass(frozen=True)
class Target:
    format: Format
    precision: str
    path: Path


@dataclass(frozen=True)
class Options:
    """The keyword arguments that every export function takes; docs/export.md describes them."""

    size: int | tuple[int, int] | None = None
    batch: int | Literal["dynamic"] | None = None
    opset: int = 17
    labels: Any = None
    task: str | Task | None = None
    activation: Literal["softmax", "sigmoid"] | None = None
    embedding: bool = False
    unknown: bool = True
    images: StrPath | None = None
    resize: ResizeRule | None = None
    preprocess: str | Callable[[Any], Any] | None = None
    calibration_pictures: int = 100
    check_pictures: int = 1000
    min_accuracy_kept: float = 0.99
    min_agreement: float = 0.97
    integer_only: bool = False
    symmetric: bool = False

    def __post_init__(self) -> None:
        for side in () if self.size is None else self._sides:
            positive("size", side)
        if self.batch not in (None, "dynamic"):
            positive("batch", self.batch)
        check_number("opset", self.opset, *OPSETS, whole=True)
        if self.labels is not None:
            checked_labels(self.labels)
        if self.task:
            get_task(self.task)
        check_choice("activation", self.activation, (None, "softmax", "sigmoid"))
        if self.embedding and (self.labels is not None or self.task or self.activation):
            raise InputError("an embedding has no labels, task or activation; leave them out")
        check_choice(
            "preprocess", None if callable(self.preprocess) else self.preprocess, (None, *PREPROCESSING)
        )
        for name in ("calibration_pictures", "check_pictures"):
            check_number(name, getattr(self, name), FEWEST_PICTURES, whole=True)
        for name in ("min_accuracy_kept", "min_agreement"):
            check_number(name, getattr(self, name), 0, 1)

    @property
    def _sides(self) -> Any:
        return self.size if isinstance(self.size, tuple | list) and len(self.size) == 2 else [self.size] * 2

    @property
    def height_and_width(self) -> tuple[int, int] | None:
        return (
            (int(self._sides[0]), int(self._sides[1]))
            if self.size
            else self.resize.size
            if self.resize
            else None
        )

    def batch_for(self, format: Format) -> int | None:
        if self.batch is None:
            return format.batch
        return None if self.batch == "dynamic" else int(self.batch)
