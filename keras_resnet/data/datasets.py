"""Turn whatever the user names as data into a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_resnet.card import Card
from keras_resnet.data.decoding import Source
from keras_resnet.data.folders import SPLIT_NAMES, read_folder
from keras_resnet.data.parallel import ordered_map
from keras_resnet.data.splits import Dataset, Split, digest
from keras_resnet.data.tfds import read_tfds
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath

Pair = tuple[Any, Any]  # pictures, labels
Data = StrPath | Dataset | Pair | Mapping[str, Pair]


def open_dataset(data: Data, card: Card | None = None) -> Dataset:
    """Open a folder, `tfds:NAME`, `(pictures, labels)` or a dict of such pairs by split.

    With the `card` of a model that was trained on this data, the pictures that it set aside are "test".
    """
    if isinstance(data, Dataset):
        dataset = data
    elif isinstance(data, str) and data.startswith("tfds:"):
        dataset = read_tfds(data.removeprefix("tfds:"))
    elif isinstance(data, str | os.PathLike):
        dataset = read_folder(data)
    elif isinstance(data, Mapping):
        dataset = from_arrays(data)
    elif isinstance(data, tuple) and len(data) == 2:
        dataset = from_arrays({"train": data})
    else:
        raise InputError("data must be a folder, 'tfds:NAME', (pictures, labels) or a dict of such pairs")
    return _with_stored_split(dataset, card) if card and card.held_out and not dataset.held_out else dataset


def from_arrays(splits: Mapping[str, Pair], classes: Sequence[str] | None = None) -> Dataset:
    """Labels are class names, or numbers that index `classes`. Pictures are arrays, paths or bytes."""
    if not 0 < len(splits) == len({SPLIT_NAMES[name] for name in splits if name in SPLIT_NAMES}):
        raise InputError(f"splits must be called train, val or test, once each, not {list(splits)}")
    labels = {name: np.ravel(pair[1]) for name, pair in splits.items()}
    for name, (pictures, _) in splits.items():
        if not 0 < len(pictures) == len(labels[name]):
            raise InputError(
                f"{name} has {len(pictures)} pictures and {len(labels[name])} labels; give one each"
            )
    present = np.unique(np.concatenate(list(labels.values())))
    values = present if classes is None else np.arange(len(classes))
    if not np.isin(present, values).all():
        raise InputError(f"with {len(values)} class names, labels must run from 0 to {len(values) - 1}")
    return Dataset(
        tuple(map(str, values if classes is None else classes)),
        {
            SPLIT_NAMES[name]: Split(
                pictures, np.searchsorted(values, labels[name]), [f"{name}/{i}" for i in range(len(pictures))]
            )
            for name, (pictures, _) in splits.items()
        },
    )


def _with_stored_split(dataset: Dataset, card: Card) -> Dataset:
    set_aside = set(card.held_out)

    def is_set_aside(source: Source) -> bool:
        try:
            return digest(source) in set_aside
        except OSError:
            return False

    marks = np.fromiter(ordered_map(is_set_aside, dataset.train.sources), bool)
    if not marks.any():  # other pictures than those it was trained on
        return dataset
    parts = {"train": np.flatnonzero(~marks), "test": np.flatnonzero(marks)}
    return Dataset(
        dataset.classes, {name: dataset.train.take(rows) for name, rows in parts.items() if len(rows)}
    )
