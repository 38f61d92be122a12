"""Every ResNet for Keras 3: from a folder of photos to a small, fast, checked file.

Names load on first use, so that importing the package starts no framework.
"""

from importlib import import_module
from typing import Any

_SUBMODULES = {"callbacks": "training.callbacks", "export": "export"}
_NAMES = {
    "card": ["Card", "ResizeRule", "save_model"],
    "inference.classifier": ["Classifier", "Prediction"],
    "inference.evaluation": ["evaluate"],
    "inference.benchmark": ["benchmark"],
    "errors": ["InputError", "KerasResNetError"],
}
_HOME = {name: module for module, names in _NAMES.items() for name in names}

__all__ = sorted([*_HOME, *_SUBMODULES])


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{_SUBMODULES[name]}")
    if name in _HOME:
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
