"""Our networks normalise inside. This finds a model that has scaled the picture before it reaches them."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_resnet.errors import InputError
from keras_resnet.models.backbone import bodies
from keras_resnet.models.stamp import Stamp
from keras_resnet.progress import say


class _Arrived(BaseException):
    """Ends a call early. Keras would rewrite an `Exception`."""


def mention_double_scaling(model: keras.Model) -> None:
    if fault := _fault(model, None):
        say(
            f"Warning: {model.name} scales its pictures twice. {fault}, and normalises them itself; "
            "remove the Rescaling or preprocessing in front of it, and train again."
        )


def check_preprocessing(model: keras.Model, preprocess: Callable[[Any], Any] | None) -> None:
    if preprocess is None or _fault(model, None):
        if _fault(model, preprocess):
            mention_double_scaling(model)
    elif fault := _fault(model, preprocess):
        raise InputError(
            f"preprocess would normalise twice: {fault}, and normalises them itself; leave it out"
        )


def _fault(model: keras.Model, preprocess: Callable[[Any], Any] | None) -> str | None:
    first = next(
        (layer for body, _ in bodies(model) for layer in body.layers if Stamp.parse(layer.name)), None
    )
    inputs = getattr(model, "inputs", None) or []
    if first is None or len(inputs) > 1 or (preprocess is None and inputs and first.input is inputs[0]):
        return None
    shape = [side or 32 for side in inputs[0].shape[1:]] if inputs else [32, 32, first.input.shape[-1]]
    picture = np.zeros(((inputs and inputs[0].shape[0]) or 1, *shape), np.float32)
    picture[:, : shape[0] // 2] = 255
    seen = []

    def watch(arriving: Any) -> None:
        seen.append(keras.ops.convert_to_numpy(keras.ops.cast(arriving, "float32")))
        raise _Arrived

    vars(first)["call"] = watch
    try:
        model(preprocess(picture) if preprocess else picture, training=False)
    except (_Arrived, ValueError, TypeError):  # a model that cannot take this picture has nothing to tell
        pass
    finally:
        del vars(first)["call"]
    if not seen or (seen[0].min() >= -32 and 64 <= seen[0].max() <= 512):
        return None
    return (
        f"The ResNet inside gets values from {seen[0].min():.3g} to {seen[0].max():.3g} where it takes "
        "RGB 0-255"
    )
