"""Pictures and labels that are already in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_resnet.card import checked_labels
from keras_resnet.data.folders import SPLIT_NAMES
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.errors import InputError
from keras_resnet.tasks import SingleLabel, Task, get_task, task_for
from keras_resnet.text import number_text

Pair = tuple[Any, Any]  # pictures, labels


def from_arrays(
    splits: Mapping[str, Pair], classes: Sequence[str] | None = None, task: str | Task | None = None
) -> Dataset:
    """Pictures are arrays, paths or bytes.

    Labels are class names, numbers that index `classes`, one-hot rows, rows of 0 and 1 for tags, or amounts.
    For the last three, `classes` names the columns.
    """
    if not 0 < len(splits) == len({SPLIT_NAMES[name] for name in splits if name in SPLIT_NAMES}):
        raise InputError(f"splits must be called train, val or test, once each, not {list(splits)}")
    given = {name: np.asarray(labels) for name, (_, labels) in splits.items()}
    for name, (pictures, _) in splits.items():
        if not 0 < len(pictures) == len(given[name]):
            raise InputError(
                f"{name} has {len(pictures)} pictures and {len(given[name])} labels; give one each"
            )
    rows = np.concatenate([labels.reshape(len(labels), -1) for labels in given.values()])
    chosen, names, labels = _read(
        rows, None if classes is None else checked_labels(classes), task and get_task(task)
    )
    parts = np.split(labels, np.cumsum([len(labels) for labels in given.values()]))
    return Dataset(
        names,
        {
            SPLIT_NAMES[name]: Split(pictures, part, [f"{name}/{i}" for i in range(len(part))], chosen)
            for (name, (pictures, _)), part in zip(splits.items(), parts, strict=False)
        },
    )


def _read(
    rows: np.ndarray, classes: tuple[str, ...] | None, task: Any
) -> tuple[Task, tuple[str, ...], np.ndarray]:
    numeric, (count, width) = rows.dtype.kind in "biuf", rows.shape
    if numeric and not np.isfinite(rows).all():
        raise InputError(f"the label of picture {np.isfinite(rows).all(axis=1).argmin()} is NaN or infinite")
    whole = numeric and not (rows.astype(float) % 1).any()
    one_hot = whole and width > 1 and rows.min() == 0 and (rows.sum(axis=1) == 1).all()
    # A program's whole numbers are classes by custom, unlike a spreadsheet's.
    if task is None and (one_hot or (width == 1 and (whole or not numeric))):
        task = SingleLabel()
    if one_hot and isinstance(task, SingleLabel):
        rows, classes = rows.argmax(axis=1)[:, None], classes or tuple(map(str, range(width)))
    if classes and rows.shape[1] == 1 < len(classes):
        if not (whole and rows.min() >= 0 and rows.max() < len(classes)):
            raise InputError(f"with {len(classes)} class names, labels must run from 0 to {len(classes) - 1}")
        return SingleLabel(), classes, rows[:, 0].astype(int)
    titles = classes or (("value",) if width == 1 else tuple(map(str, range(width))))
    if len(titles) != width:
        raise InputError(f"the labels have {width} columns, and there are {len(titles)} names; give one each")
    text = number_text if numeric and rows.dtype != bool else str
    columns = {title: list(map(text, column.tolist())) for title, column in zip(titles, rows.T, strict=True)}
    task = task or task_for(columns)
    names, labels, given = task.read(columns)
    if not given.all():
        raise InputError(f"picture {given.argmin()} of {count} has no label; give it one, or leave it out")
    return task, names, labels
