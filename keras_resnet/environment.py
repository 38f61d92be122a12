"""The libraries around us: which are installed, and the settings that they read as they start."""

import atexit
import gc
import os
import platform
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from keras_resnet.errors import InputError

_DEFAULTS = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Otherwise the first use of a GPU takes all its memory, or in JAX three quarters.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}

BACK_ENDS = ("tensorflow", "jax", "torch")
# What each extra of the distribution adds, by the name that it is imported as.
_TRAIN = ("sklearn", "scipy", "matplotlib", "jinja2", "usearch", "filelock")
EXTRAS = {
    "onnx": ("onnxruntime",),
    "tflite": ("ai_edge_litert",),
    "tensorflow": ("tensorflow",),
    "train": _TRAIN,
    "export": (*_TRAIN, "tensorflow", "tf2onnx", "onnx", "onnxruntime", "ai_edge_litert", "flatbuffers"),
    "openvino": ("openvino",),
    "microcontroller": ("tflite_micro",),
    "ethos-u": ("ethosu",),
}
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "ethosu": "ethos-u-vela"}
# The machines for which these are built, as `sys.platform` and `platform.machine()` name them.
_USUAL = {("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "arm64"), ("win32", "AMD64")}
_WHEELS = {
    "tensorflow": _USUAL,
    "ai_edge_litert": _USUAL | {("win32", "ARM64")},
    "tflite_micro": {("linux", "x86_64")},
}


def lacking(extra: str) -> str | None:
    """What is missing of an extra, and how to get it."""
    set_library_defaults()  # as whoever asks is about to import them
    if not (modules := [name for name in EXTRAS[extra] if not find_spec(name)]):
        return None
    names, here = (
        [_DISTRIBUTIONS.get(name, name.replace("_", "-")) for name in modules],
        (sys.platform, platform.machine()),
    )
    for module, name in zip(modules, names, strict=True):
        if here not in _WHEELS.get(module, {here}):
            return f"{name}, which is not built for {' on '.join(here)}; do this step on x86-64 Linux"
    early = "--pre " if "tflite_micro" in modules else ""  # it has only development releases
    command = f"pip install {early}{' '.join(names)}"
    return f"{', '.join(names)}; run `{command}`, or install this package with [{extra}]"


def require(extra: str, job: str) -> None:
    if missing := lacking(extra):
        raise InputError(f"{job} needs {missing}")


def set_library_defaults() -> None:
    """No usage reports, and no more of a GPU than is needed. Call it before a library is imported.

    A value that the user has set is left alone.
    """
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def collect_garbage_less() -> None:
    """For a process of our own. Going over all of Keras's objects adds seconds to a command."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


def use_tensorflow() -> None:
    """For a process of our own whose job needs that back end. A saved model opens on any."""
    os.environ["KERAS_BACKEND"] = "tensorflow"


def import_keras() -> Any:
    set_library_defaults()
    try:
        return import_module("keras")
    except (ModuleNotFoundError, ValueError) as error:  # the second for a back end that Keras does not know
        missing = getattr(error, "name", None) or os.environ.get("KERAS_BACKEND", "")
        others = [name for name in BACK_ENDS if name != missing and find_spec(name)]
        fixes = [f"run `pip install {missing}`"] if missing in BACK_ENDS else []
        fixes += [f"set KERAS_BACKEND to {' or '.join(others)}"] if others else []
        raise InputError(
            f"Keras cannot start without its back end, {missing}; "
            + (", or ".join(fixes) or f"run `pip install {missing}`")
        ) from error


def import_openvino() -> Any:
    require("openvino", "this runtime")
    # Importing it sends a usage report to Intel, unless this module seems to be missing.
    hidden = sys.modules.setdefault("openvino_telemetry", None) is None  # type: ignore[arg-type]
    try:
        return import_module("openvino")
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]


@cache
def processor_has(flag: str) -> bool:
    info = Path("/proc/cpuinfo")
    return info.exists() and flag in info.read_text()


def tensorflows_smallest_batch() -> int:
    """With oneDNN on AVX2, TensorFlow 2.22 convolves a lone picture about 100 times as slowly as a pair."""
    on = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
    return 2 if on and processor_has("avx2") and not processor_has("avx512f") else 1
