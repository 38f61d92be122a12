"""Export a Keras model to ONNX, TFLite and SavedModel.

Each file is run in its real runtime against the Keras model before it is put in place. `model` is a Keras
model, a catalog name, a run folder or a `.keras` file, and `options` are the fields of `Options`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_resnet.environment import require
from keras_resnet.errors import InputError, check_choice
from keras_resnet.export.formats import FORMATS, ONNX, PRECISIONS, SAVEDMODEL, TFLITE
from keras_resnet.export.options import Options, Target
from keras_resnet.export.placing import check_places
from keras_resnet.export.platforms import PLATFORMS, Platform
from keras_resnet.export.report import ExportedFile, ExportError, Report
from keras_resnet.export.runs import data_of
from keras_resnet.files import StrPath
from keras_resnet.inference.on_tensorflow import on_tensorflow
from keras_resnet.inference.sources import locate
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
    return _run(
        model, [Target(ONNX, _precision(int8, float16), Path(path).expanduser())], int8, options
    ).files[0]


def to_tflite(
    model: Any, path: StrPath, *, int8: Any = None, float16: bool = False, **options: Any
) -> ExportedFile:
    """Write one TFLite file with standard metadata. `int8` is the pictures to calibrate and check on."""
    return _run(
        model, [Target(TFLITE, _precision(int8, float16), Path(path).expanduser())], int8, options
    ).files[0]


def to_savedmodel(model: Any, path: StrPath, **options: Any) -> ExportedFile:
    """Write a SavedModel with one signature for tensors and one for encoded pictures."""
    return _run(
        model, [Target(SAVEDMODEL, "float32", Path(path).expanduser().resolve())], None, options
    ).files[0]


def to_folder(
    model: Any,
    out: StrPath,
    *,
    formats: Sequence[str] | None = None,
    platform: str | None = None,
    int8: Any = None,
    float16: bool = False,
    **options: Any,
) -> Report:
    """As `keras-resnet export`: each format in float32 and as asked, `labels.txt` and `report.json`.

    With a `platform`, the one file that it takes, and what else it needs.
    """
    if platform is not None:
        if formats is not None:
            raise InputError("a platform chooses its own format; leave one of the two out")
        return _for_platform(model, Path(out).expanduser(), platform, int8, float16, options)
    formats = tuple(FORMATS) if formats is None else formats
    asked = {formats} if isinstance(formats, str) else set(formats)
    if not asked or not asked <= set(FORMATS):
        raise InputError(f"formats must be among {', '.join(FORMATS)}, not {sorted(asked)}")
    folder = Path(out).expanduser()
    wanted = {"float32": True, "float16": float16, "int8": int8 is not None}
    targets = [one for one in _every_target(folder) if one.format.name in asked and wanted[one.precision]]
    if len({target.precision for target in targets}) < sum(wanted.values()):
        raise InputError(f"{min(asked)} is always float32; for int8 or float16, add another format")
    return _run(model, targets, int8, options, folder)


def _for_platform(
    model: Any, folder: Path, name: str, int8: Any, float16: bool, options: dict[str, Any]
) -> Report:
    check_choice("platform", name, PLATFORMS)
    platform = PLATFORMS[name]
    for extra in platform.extras:
        require(extra, f"the platform {name}")
    if int8 is None and not float16 and (int8 := data_of(model)):
        say(f"Int8 is calibrated on the run's own data, {int8}.")
    if int8 is None:
        if platform.options.get("integer_only"):
            raise InputError(
                f"the platform {name} takes only int8; give pictures to calibrate on with --int8"
            )
        say("The file is in floating point. For a smaller and faster one, give pictures with --int8.")
    precision = _precision(int8, float16)
    target = Target(platform.format, precision, folder / platform.format.file_name(precision))
    return _run(model, [target], int8, {**platform.options, **options}, folder, platform)


def _every_target(folder: Path) -> list[Target]:
    pairs = [(format, precision) for precision in PRECISIONS for format in FORMATS.values()]
    return [Target(f, p, folder / f.file_name(p)) for f, p in pairs if p in f.precisions]


def _precision(int8: Any, float16: bool) -> str:
    if int8 is not None and float16:
        raise InputError("one file has one precision; give int8 or float16, not both")
    return "int8" if int8 is not None else "float16" if float16 else "float32"


def _run(
    model: Any,
    targets: list[Target],
    data: Any,
    options: dict[str, Any],
    folder: Path | None = None,
    platform: Platform | None = None,
) -> Report:
    from keras_resnet.data.datasets import check_exists

    # What can be refused without TensorFlow is refused before it starts.
    require("export", "export")
    checked = Options(**options)
    for option, only in (("integer_only", TFLITE), ("symmetric", ONNX)):
        if getattr(checked, option) and any(one.format is not only for one in targets):
            raise InputError(f"{option} is only for {only.name}")
    locate(model)
    check_places(targets, folder)
    if isinstance(data, bool):
        raise InputError("int8 needs pictures to calibrate on; give a folder of them, as in int8='photos/'")
    check_exists(data)
    return on_tensorflow(_export, model, targets, data, checked, folder, platform)


def _export(*arguments: Any) -> Report:
    from keras_resnet.export import pipeline

    return pipeline.run(*arguments)
