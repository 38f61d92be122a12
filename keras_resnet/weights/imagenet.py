"""ImageNet's 1,000 classes."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from keras_resnet.card import Card
from keras_resnet.errors import InputError, positive
from keras_resnet.resize_rule import ResizeRule


@cache
def _classes() -> tuple[tuple[str, ...], tuple[str, ...]]:
    lines = files("keras_resnet.weights").joinpath("imagenet_classes.txt").read_text("utf-8").splitlines()
    ids, labels = zip(*(line.split(" ", 1) for line in lines), strict=True)
    return ids, labels


def imagenet_card(resize: ResizeRule) -> Card:
    ids, labels = _classes()
    return Card(labels, resize, ids)


def decode_predictions(preds: Any, top: int = 5) -> list[list[tuple[str, str, float]]]:
    """For each row of ImageNet scores, the best `top` as (WordNet id, label, score).

    Labels have underscores for spaces, as those of `keras.applications` do.
    """
    scores = np.asarray(preds.detach().cpu() if hasattr(preds, "detach") else preds)  # a tensor of torch
    ids, labels = _classes()
    if scores.ndim != 2 or scores.shape[1] != len(ids):
        raise InputError(f"preds must be a batch of ImageNet scores, (pictures, 1000), not {scores.shape}")
    best = np.argsort(-scores, axis=1, kind="stable")[:, : positive("top", top)]
    return [
        [(ids[i], labels[i].replace(" ", "_"), float(row[i])) for i in order]
        for row, order in zip(scores, best, strict=True)
    ]
