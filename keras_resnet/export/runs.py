"""What export takes from a run folder: where its data is, and the int8 file that `compress` measured."""

import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from keras_resnet.export.options import Options, Target
from keras_resnet.export.report import ExportedFile
from keras_resnet.files import atomic
from keras_resnet.inference.sources import RUN_RECORD, reading

_MAKING = ("calibration_pictures", "method", "float_tensors")
_CHECKING = ("images", "check_pictures", "min_accuracy_kept", "min_agreement")


@dataclass(frozen=True)
class MeasuredFile:
    folder: Path
    format: str
    integer_only: bool
    making: dict[str, Any]  # the fields of its `ExportedFile` that a check does not find

    @property
    def path(self) -> Path:
        return self.folder / f"measured.int8.{Path(self.format).name}"

    def serves(self, target: Target, options: Options) -> bool:
        own = Options(integer_only=self.integer_only, **{name: getattr(options, name) for name in _CHECKING})
        same_batch = own.batch_for(target.format) == options.batch_for(target.format)
        return target.format.name == self.format and same_batch and replace(options, batch=None) == own


def keep_measured(file: ExportedFile, folder: Path, integer_only: bool) -> dict[str, Any]:
    """Put it in the run folder, and return what the run's record must say of it."""
    making = {name: getattr(file, name) for name in _MAKING}
    with atomic(MeasuredFile(folder, file.format, integer_only, making).path) as draft:
        shutil.copyfile(file.path, draft)
    return {"format": file.format, "integer_only": integer_only, **making}


def measured_file(model: Any) -> MeasuredFile | None:
    if not (stored := _record_of(model).get("compression", {}).get("file")):
        return None
    making = {name: stored[name] for name in _MAKING} | {"float_tensors": tuple(stored["float_tensors"])}
    found = MeasuredFile(Path(model).expanduser(), stored["format"], stored["integer_only"], making)
    return found if found.path.is_file() else None


def data_of(model: Any) -> str | None:
    """If the model is a run, and its folder or table is still where it was."""
    source = _record_of(model).get("data", {}).get("source", "memory")
    return source if source != "memory" and Path(source).expanduser().exists() else None


def _record_of(model: Any) -> dict[str, Any]:
    if isinstance(model, str | os.PathLike) and (record := Path(model, RUN_RECORD).expanduser()).is_file():
        with reading(record, "run"):
            return dict(json.loads(record.read_bytes()))
    return {}
