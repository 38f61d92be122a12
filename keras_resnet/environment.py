"""Settings that libraries read once, as they start. A value that the user has set is left alone."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from keras_resnet.errors import InputError

_DEFAULTS = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Otherwise the first use of a GPU takes all its memory, or in JAX three quarters.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def set_library_defaults() -> None:
    """No usage reports, and no more of a GPU than is needed. Call it before a library is imported."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def import_keras() -> Any:
    set_library_defaults()
    try:
        return import_module("keras")
    except (ModuleNotFoundError, ValueError) as error:  # the second for a back end that Keras does not know
        missing = getattr(error, "name", None) or os.environ.get("KERAS_BACKEND", "")
        raise InputError(
            f"Keras cannot start without its back end, {missing}; install that, or set KERAS_BACKEND to "
            "tensorflow or jax"
        ) from error


def import_openvino() -> Any:
    if not find_spec("openvino"):
        raise InputError("OpenVINO is not installed; install it with `pip install openvino`")
    # Importing it sends a usage report to Intel, unless this module seems to be missing.
    hidden = sys.modules.setdefault("openvino_telemetry", None) is None  # type: ignore[arg-type]
    try:
        return import_module("openvino")
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]
