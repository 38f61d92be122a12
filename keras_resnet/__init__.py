"""Every ResNet for Keras 3: from a folder of photos to a small, fast, checked file.

Names load on first use, so that importing the package starts no framework.
"""

from importlib import import_module
from typing import Any

_SUBMODULES = ("callbacks", "export")
_DEPTHS = (18, 34, 50, 101, 152, 200, 20, 32, 44, 56, 110, 164, 1001, 1202)
_NAMES = {
    "builders": [
        *(f"ResNet{depth}" for depth in _DEPTHS),
        *("ResNeXt50", "ResNeXt101", "WideResNet50", "WideResNet101", "ResNet", "build", "preprocess_input"),
    ],
    "models.backbone": ["feature_extractor", "feature_levels", "freeze"],
    "models.blocks": ["residual_block", "residual_stage"],
    "models.spec": ["Spec"],
    "weights.imagenet": ["decode_predictions"],
    "card": ["Card"],
    "resize_rule": ["ResizeRule"],
    "inference.saving": ["save_model"],
    "inference.classifier": ["Classifier", "embed"],
    "tasks": ["Prediction", "Task"],
    "evaluating": ["evaluate"],
    "inference.benchmark": ["benchmark"],
    "data.arrays": ["from_arrays"],
    "data.datasets": ["open_dataset"],
    "data.batches": ["TrainingBatches", "ValidationBatches"],
    "inspection": ["inspect"],
    "learning": ["train"],
    "training.run": ["Run"],
    "training.recipes": ["RECIPES", "Recipe"],
    "training.optimizers": ["compile_model"],
    "training.kernels": ["use_fast_kernels"],
    "compression": ["compress", "TargetMissed"],
    "errors": ["InputError", "KerasResNetError"],
}
_HOME = {name: module for module, names in _NAMES.items() for name in names}
_NEED_KERAS = ("builders", "models.b", "inference.saving", "training.optimizers", "training.kernels")

__all__ = sorted([*_HOME, *_SUBMODULES])


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOME:
        if _HOME[name].startswith(_NEED_KERAS):
            import_module(f"{__name__}.environment").import_keras()
        if _HOME[name].startswith(("training.", "learning", "compression", "inspection")):
            import_module(f"{__name__}.environment").require("train", name)
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
