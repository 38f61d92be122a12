"""What a MODEL argument names: a catalog entry, a run folder, a file or a model object."""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from keras_resnet.card import Card, stored_card
from keras_resnet.environment import import_keras
from keras_resnet.errors import InputError, KerasResNetError
from keras_resnet.files import StrPath
from keras_resnet.text import one_line
from keras_resnet.weights.catalog import is_model_name, no_checkpoint, resolve
from keras_resnet.weights.checkpoints import Checkpoint

Kind = Literal["object", "catalog", "keras", "onnx", "tflite", "savedmodel"]
RUN_SPLIT = "split.json"
RUN_MODEL = "model.keras"
RUN_RECORD = "run.json"
_SUFFIXES: dict[str, Kind] = {".keras": "keras", ".onnx": "onnx", ".tflite": "tflite"}
_CHOICES = "give a catalog name, a run folder, or a .keras, .onnx, .tflite or SavedModel path"


def locate(model: Any) -> tuple[Kind, Any]:
    """The kind of `model`, and the path, catalog name or object to open. Starts no framework."""
    if not isinstance(model, str | os.PathLike):
        return "object", model
    path = Path(model).expanduser()
    if (path / RUN_MODEL).is_file():
        return "keras", path / RUN_MODEL
    if (path / "saved_model.pb").is_file():
        return "savedmodel", path
    if path.is_file() and path.suffix.lower() in _SUFFIXES:
        return _SUFFIXES[path.suffix.lower()], path
    if (path / RUN_RECORD).is_file():
        raise InputError(f"the run in {path} has no model yet; repeat its command to finish it")
    if isinstance(model, str) and is_model_name(model):
        return "catalog", model
    if path.exists():
        inside = sorted(file.name for suffix in _SUFFIXES for file in path.glob(f"*{suffix}"))
        raise InputError(f"{path} is not a model; " + (f"try {path / inside[0]}" if inside else _CHOICES))
    if isinstance(model, str) and model == path.name and path.suffix.lower() not in _SUFFIXES:
        resolve(model)  # its error suggests the nearest names
    raise InputError(f"{path} does not exist; {_CHOICES}")


def checkpoint_for(name: str) -> Checkpoint:
    """A catalog name's pretrained weights. Without any, its labels would be random."""
    spec, checkpoint = resolve(name)
    if checkpoint is None:
        raise InputError(f"{no_checkpoint(spec)}; use that, or train this one first")
    return checkpoint


def load_keras(model: Any) -> tuple[Any, Card | None]:
    """The Keras model that `model` names, and its card if it has one. Runs no code from a file."""
    kind, source = locate(model)
    if kind not in ("object", "catalog", "keras"):
        raise InputError(
            f"{source} is an exported file, and this needs the Keras model; "
            "give a catalog name, a run folder or a .keras file"
        )
    card = None
    if kind == "catalog":
        resolve(source)  # refuses an unknown tag before Keras has started
    if kind == "keras":
        with reading(source, "Keras"):
            card = stored_card(source)  # first, because it finds a cut file before Keras has started
            source = _load(source)
    keras = import_keras()

    from keras_resnet.builders import build
    from keras_resnet.weights.cards import attach_card, card_of

    if kind == "catalog":
        source = build(source)
    if not isinstance(source, keras.Model):
        raise InputError(f"a {type(source).__name__} is not a Keras model; {_CHOICES}")
    if card:
        attach_card(source, card)
    return source, card_of(source)


def _load(path: Path) -> Any:
    try:
        model = import_keras().saving.load_model(path, compile=False, safe_mode=True)
    except (TypeError, ValueError) as error:
        if not (custom := re.findall(r"Could not locate \w+ '([^']+)'|(Lambda)", str(error))):
            raise
        raise InputError(
            f"{path} needs your own code, {''.join(custom[-1])}, which a file may not bring; "
            "load it in Python with "
            "keras.saving.load_model(path, custom_objects=...), and pass the model"
        ) from error
    with zipfile.ZipFile(path) as archive:  # its loss tells what its outputs mean
        model.loss = str((json.loads(archive.read("config.json")).get("compile_config") or {}).get("loss"))
    return model


@contextmanager
def reading(path: StrPath, kind: str) -> Iterator[None]:
    """Turn whatever a library raises over a bad model file into one line that names the file."""
    try:
        yield
    except (KerasResNetError, ImportError, PermissionError, MemoryError):
        raise
    except Exception as error:  # the runtimes' errors share no narrower base
        reason = "cut short, or not a zip" if isinstance(error, zipfile.BadZipFile) else one_line(error)
        raise InputError(
            f"{path} cannot be opened as a model of the {kind} format ({reason}); "
            "if it is damaged, copy or export it again"
        ) from error
