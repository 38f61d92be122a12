"""Matching a data set's classes to a model's by name, never by position."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_resnet.card import Card
from keras_resnet.data.splits import Split
from keras_resnet.errors import InputError
from keras_resnet.text import plain, some


def match_classes(names: Sequence[str], card: Card) -> np.ndarray:
    """The model's index for each name: its exact label or id, else the one that differs only in spelling."""
    if not card.named:
        raise InputError(
            "the model's classes have no names, only numbers that need not be the data's; "
            "give their names with labels= in Python, or --labels when exporting"
        )
    exact, loose = defaultdict(set), defaultdict(set)
    for index, known in [*enumerate(card.labels), *enumerate(card.ids)]:
        exact[known].add(index)
        loose[plain(known)].add(index)
    found = [exact[name] or loose[plain(name)] for name in names]
    if unknown := [name for name, indices in zip(names, found, strict=True) if not indices]:
        raise InputError(
            f"the model has no class named {some(unknown)}; its classes are {some(card.labels)}. "
            "Name the folders or columns after them, or train a model on these classes"
        )
    for name, indices in zip(names, found, strict=True):
        if len(indices) > 1:
            choices = [(card.ids or card.labels)[index] for index in sorted(indices)]
            raise InputError(f"{name!r} fits several of the model's classes; use one of {some(choices)}")
    return np.array([min(indices) for indices in found], int)


def aligned(split: Split, classes: Sequence[str], card: Card) -> Split:
    """The pictures under the model's task and the order of its labels."""
    labels = card.task.align(
        split.labels, classes, lambda names: match_classes(names, card), len(card.labels)
    )
    return replace(split, labels=labels, task=card.task)
