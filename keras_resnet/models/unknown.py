"""A model with its second output, `unknown`, in operators that every int8 runtime has."""

import zlib
from typing import Any

import keras
import numpy as np

from keras_resnet.card import Card
from keras_resnet.detector import UNKNOWN
from keras_resnet.models.backbone import bodies
from keras_resnet.models.layers import HEAD, Tensor


def checksum_of(model: keras.Model) -> int:
    total = 0
    for values in model.get_weights():
        total = zlib.crc32(np.ascontiguousarray(values).data, total)
    return total


def stage_means(model: keras.Model, layers: tuple[str, ...]) -> list[Tensor]:
    return [
        keras.layers.GlobalAveragePooling2D(name=f"{name}_mean", dtype="float32")(
            model.get_layer(name).output
        )
        for name in layers
    ]


def with_unknown(model: keras.Model, card: Card | None) -> keras.Model | None:
    """A model that shares this one's layers and gives both outputs.

    None without a detector, and for a model that has been wrapped or trained further since it was fitted.
    """
    if not (card and (detector := card.detector)) or [body for body, _ in bodies(model)] != [model]:
        return None
    if checksum_of(model) != detector.checksum:
        return None
    arrays = detector.arrays

    def dense(name: str, x: Tensor, activation: Any = None) -> Tensor:
        weights = [arrays[key] for key in (name, f"{name}_bias") if key in arrays]
        options = {"use_bias": len(weights) > 1, "kernel_initializer": "zeros", "dtype": "float32"}
        layer = keras.layers.Dense(weights[0].shape[1], activation, name=f"{UNKNOWN}_{name}", **options)
        y = layer(x)
        layer.set_weights(weights)
        return y

    means = stage_means(model, detector.layers)
    first, *others = (dense(f"stage{n}", x) for n, x in enumerate(means))
    score = dense("distance", keras.ops.relu(sum(others, first)))
    if "evidence" in arrays:
        score = score + dense("doubt", dense("evidence", model.get_layer(HEAD).input, "relu"))
    if "noise" in arrays:
        score = score + dense("noise", means[0], "relu")
    unknown = keras.layers.Activation("sigmoid", name=UNKNOWN, dtype="float32")(score)
    return keras.Model(model.inputs[0], [model.outputs[0], unknown], name=model.name)
