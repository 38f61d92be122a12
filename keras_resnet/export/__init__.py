"""Export a Keras model to ONNX, TFLite and SavedModel.

Each file is run in its real runtime against the Keras model before it is put in place. `model` is a Keras
model, a catalog name, a run folder or a `.keras` file, and `options` are the fields of `Options`.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_resnet.errors import InputError
from keras_resnet.export.options import FORMATS, Format, Options, Precision, Target
from keras_resnet.export.placing import check_places
from keras_resnet.export.report import ExportedFile, ExportError, Report
from keras_resnet.files import StrPath
from keras_resnet.progress import say

__all__ = [
    "ExportError",
    "ExportedFile",
    "Options",
    "Report",
    "to_folder",
    "to_onnx",
    "to_savedmodel",
    "to_tflite",
]


def to_onnx(
    model: Any, path: StrPath, *, int8: Any = None, float16: bool = False, **options: Any
) -> ExportedFile:
    """Write one ONNX file. `int8` is the pictures to calibrate and check on."""
    return _run(model, [Target("onnx", _precision(int8, float16), Path(path))], int8, options).files[0]


def to_tflite(
    model: Any, path: StrPath, *, int8: Any = None, float16: bool = False, **options: Any
) -> ExportedFile:
    """Write one TFLite file with standard metadata. `int8` is the pictures to calibrate and check on."""
    return _run(model, [Target("tflite", _precision(int8, float16), Path(path))], int8, options).files[0]


def to_savedmodel(model: Any, path: StrPath, **options: Any) -> ExportedFile:
    """Write a SavedModel with one signature for tensors and one for encoded pictures."""
    return _run(model, [Target("savedmodel", "float32", Path(path).resolve())], None, options).files[0]


def to_folder(
    model: Any,
    out: StrPath,
    *,
    formats: Sequence[str] = FORMATS,
    int8: Any = None,
    float16: bool = False,
    **options: Any,
) -> Report:
    """As `keras-resnet export`: each format in float32 and as asked, `labels.txt` and `report.json`."""
    asked = {formats} if isinstance(formats, str) else set(formats)
    if not asked or not asked <= set(FORMATS):
        raise InputError(f"formats must be among {', '.join(FORMATS)}, not {sorted(asked)}")
    if asked == {"savedmodel"} and (int8 is not None or float16):
        raise InputError("a SavedModel is always float32; for int8 or float16, add the format onnx or tflite")
    folder = Path(out)
    wanted = {"float32": True, "float16": float16, "int8": int8 is not None}
    targets = [
        target for target in _every_target(folder) if target.format in asked and wanted[target.precision]
    ]
    report = _run(model, targets, int8, options, folder)
    if older := [
        other.path.name for other in _every_target(folder) if other not in targets and other.path.exists()
    ]:
        say(f"Left from an earlier export, and not in the report: {', '.join(older)}")
    return report


def _every_target(folder: Path) -> list[Target]:
    endings: dict[Precision, str] = {"float32": "", "float16": ".float16", "int8": ".int8"}
    formats: tuple[Format, ...] = ("onnx", "tflite")
    files = [Target(f, p, folder / f"model{ending}.{f}") for p, ending in endings.items() for f in formats]
    return [*files[:2], Target("savedmodel", "float32", folder / "savedmodel"), *files[2:]]


def _precision(int8: Any, float16: bool) -> Precision:
    if int8 is not None and float16:
        raise InputError("one file has one precision; give int8 or float16, not both")
    return "int8" if int8 is not None else "float16" if float16 else "float32"


def _run(
    model: Any, targets: list[Target], data: Any, options: dict[str, Any], folder: Path | None = None
) -> Report:
    from keras_resnet.inference.sources import locate

    # What can be refused without TensorFlow is refused before it starts.
    checked = Options(**options)
    locate(model)
    check_places(targets)
    if isinstance(data, bool):
        raise InputError("int8 needs pictures to calibrate on; give a folder of them, as in int8='photos/'")
    if isinstance(data, str | os.PathLike) and not str(data).startswith("tfds:") and not Path(data).is_dir():
        raise InputError(f"{data} is not a folder; int8 needs a folder of pictures to calibrate on")

    from keras_resnet.export import pipeline

    return pipeline.run(model, targets, data, checked, folder)
