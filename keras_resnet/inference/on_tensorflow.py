"""Exporting needs Keras's TensorFlow back end, and a process cannot change the one that it started on."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from keras_resnet.environment import import_keras
from keras_resnet.inference.sources import load_keras, locate

T = TypeVar("T")


def on_tensorflow(function: Callable[..., T], model: Any, *arguments: Any) -> T:
    """Call `function(model, *arguments)` here, or in a process of its own if Keras is on another back end."""
    asked = None if "keras" in sys.modules else os.environ.get("KERAS_BACKEND")
    if asked in (None, "", "tensorflow") and import_keras().backend.backend() == "tensorflow":
        return function(model, *arguments)
    # Unlike the standard library's, its workers do not run the user's script again.
    from loky import ProcessPoolExecutor

    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, env={"KERAS_BACKEND": "tensorflow"}) as pool,
    ):
        if locate(model)[0] == "object":
            model = _saved(*load_keras(model), Path(scratch, "model.keras"))
        return pool.submit(function, model, *arguments).result()


def _saved(model: Any, card: Any, path: Path) -> Path:
    from keras_resnet.inference.saving import save_model

    if card:
        save_model(model, path, card)
    else:
        model.save(path)
    return path
