"""Matching a data set's classes to a model's by name, never by position."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from keras_resnet.card import Card
from keras_resnet.errors import InputError


def match_classes(names: Sequence[str], card: Card) -> np.ndarray:
    """The model's index for each name: its exact label or id, else the one that differs only in spelling."""
    exact, loose = defaultdict(set), defaultdict(set)
    for index, known in [*enumerate(card.labels), *enumerate(card.ids)]:
        exact[known].add(index)
        loose[_plain(known)].add(index)
    found = [exact[name] or loose[_plain(name)] for name in names]
    if unknown := [name for name, indices in zip(names, found, strict=True) if not indices]:
        raise InputError(
            f"the model has no class named {_some(unknown)}; its classes are {_some(card.labels)}. "
            "Name the folders after them, or train a model on these classes"
        )
    for name, indices in zip(names, found, strict=True):
        if len(indices) > 1:
            choices = [(card.ids or card.labels)[index] for index in sorted(indices)]
            raise InputError(f"{name!r} fits several of the model's classes; use one of {_some(choices)}")
    return np.array([min(indices) for indices in found], int)


def match_labels(labels: Sequence[int] | np.ndarray, classes: Sequence[str], card: Card) -> np.ndarray:
    """Turn indices into `classes` into the model's indices. Classes that no label uses need no match."""
    used, position = np.unique(np.asarray(labels, int), return_inverse=True)
    return match_classes([classes[index] for index in used], card)[position]


def _plain(name: str) -> str:
    # macOS stores accented folder names decomposed.
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def _some(names: Sequence[str]) -> str:
    shown, rest = names[:5], names[5:]
    return ", ".join(map(repr, shown)) + (f" and {len(rest)} more" if rest else "")
