"""Turn whatever the user names as data into a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from keras_resnet.card import Card
from keras_resnet.data import sheets
from keras_resnet.data.arrays import from_arrays
from keras_resnet.data.folders import read_folder
from keras_resnet.data.splits import Dataset
from keras_resnet.data.tables import read_table
from keras_resnet.data.tfds import read_tfds
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.tasks import Task, get_task

Data = Any  # a path, "tfds:NAME", a DataFrame, a `Dataset`, (pictures, labels) or a dict of such pairs


def open_dataset(
    data: Data,
    card: Card | None = None,
    *,
    task: str | Task | None = None,
    target: str | Sequence[str] = (),
    images: StrPath | None = None,
) -> Dataset:
    """Open a folder, a table, `tfds:NAME`, `(pictures, labels)` or a dict of such pairs by split.

    Args:
        card: That of the model which the data is for. It gives the task and the target columns.
        task: "single", "multilabel" or "regression", where the targets do not say.
        target: A table's target columns. By default all that are not ids.
        images: The folder of a table's pictures. By default the table's own.
    """
    chosen = get_task(task) if task else card.task if card else None
    if is_table(data):
        wanted = [target] if isinstance(target, str) else target
        return read_table(data, images, chosen, wanted, card.columns if card else ())
    if (target or images) and not isinstance(data, Dataset):
        raise InputError("--target and --images are for a table; give a .csv or .tsv file as the data")
    if isinstance(data, Mapping) or (isinstance(data, tuple) and len(data) == 2):
        return from_arrays(data if isinstance(data, Mapping) else {"train": data}, task=chosen)
    if isinstance(data, Dataset):
        dataset = data
    elif isinstance(data, str) and data.startswith("tfds:"):
        dataset = read_tfds(data.removeprefix("tfds:"))
    elif isinstance(data, str | os.PathLike):
        dataset = read_folder(data, (*card.labels, *card.ids) if card and card.named else ())
    else:
        raise InputError(
            "data must be a folder, a table, 'tfds:NAME', (pictures, labels) or a dict of such pairs"
        )
    return dataset if chosen is None else _for_task(dataset, chosen)


def is_table(data: Data) -> bool:
    if isinstance(data, str | os.PathLike):
        return Path(data).suffix.lower() in sheets.SUFFIXES and not Path(data).expanduser().is_dir()
    return hasattr(data, "to_csv")


def check_exists(data: Data) -> None:
    """So that a slip in a path does not wait for a model to load."""
    if isinstance(data, str | os.PathLike) and not str(data).startswith("tfds:"):
        if not (path := Path(data).expanduser()).exists():
            raise InputError(f"{data} does not exist")
        if path.is_file() and not is_table(data):
            raise InputError(f"{data} is neither a folder nor a table; save a spreadsheet as CSV UTF-8")


def _for_task(dataset: Dataset, task: Task) -> Dataset:
    """Class folders under another task are a table with one column, of the folders' names."""
    if isinstance(task, type(dataset.task)):
        return dataset.with_task(task)
    if any(split.labels.ndim > 1 for split in dataset.splits.values()):
        raise InputError(f"the data is for the task {dataset.task.name}, not {task.name}")
    names, labels, _ = task.read({"value": dataset.classes})
    splits = {
        name: replace(split, labels=labels[split.labels], task=task) for name, split in dataset.splits.items()
    }
    return Dataset(names, splits)
