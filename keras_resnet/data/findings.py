"""What is worth knowing about a data set before training on it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from keras_resnet.data import near_copies
from keras_resnet.data.preparation import PreparedData
from keras_resnet.text import some

FEW = 5  # training pictures of a class
RELATED = 0.8  # groups for each picture


def _too_few(names: list[str]) -> list[str]:
    return [f"Under {FEW} training pictures: {some(names)}."] if names else []


def warnings_about(found: PreparedData) -> list[str]:
    """The few findings that `train` prints. They cost no further pass over the pictures."""
    dataset, train = found.dataset, found.dataset.train
    counts = dataset.task.examples(train.labels, len(dataset.classes))
    lines = _too_few([name for name, count in zip(dataset.classes, counts, strict=True) if 0 < count < FEW])
    copies = near_copies.sets_of(near_copies.copies_and_groups(found.prints["train"].digests, None))
    if torn := [rows for rows in copies if len(np.unique(train.labels[rows], axis=0)) > 1]:
        example = " = ".join(train.names[row] for row in torn[0][:2])
        lines.append(f"Pictures with more than one label: {len(torn)}, such as {example}.")
    if train.groups is not None and (held := dataset.held_out) and held.groups is not None:
        if leaks := np.isin(held.groups, train.groups).sum():
            lines.append(f"{leaks} held-out pictures share a group or a near-copy with a training picture.")
        if (groups := len(np.unique(train.groups))) < RELATED * len(train):
            lines.append(f"The training pictures form only {groups} groups of related ones.")
    return [*lines, "`keras-resnet inspect` shows these pictures."] if lines else []


@dataclass(frozen=True)
class Findings:
    """Pictures are given by name. Each list has its surest or worst cases first."""

    task: str
    images: dict[str, int]  # readable pictures, by split
    classes: dict[str, dict[str, int]]  # for each class, tag or number, its pictures by split
    sizes: dict[str, list[int]]  # the smallest, the median and the largest `width` and `height`
    unreadable: dict[str, str]  # the reason, by name
    copies: list[list[str]]  # sets of copies and near-copies
    conflicts: list[list[str]]  # those of them that have several labels
    leaks: list[list[str]]  # and those that lie in several splits
    outliers: list[str]
    likely_wrong: list[dict[str, Any]]  # each with its `file`, its `label` and the one that is `suggested`

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def summary(self) -> list[str]:
        few = [name for name, counts in self.classes.items() if counts.get("train", FEW) < FEW]
        counted = {
            "unreadable files": self.unreadable,
            "sets of copies or near-copies": self.copies,
            "sets of copies with more than one label": self.conflicts,
            "sets of copies that lie in more than one split": self.leaks,
            "pictures that are unlike the others": self.outliers,
            "labels that are worth a look": self.likely_wrong,
        }
        return [
            f"Pictures: {', '.join(f'{count} {split}' for split, count in self.images.items())}.",
            *_too_few(few),
            *(f"{title.capitalize()}: {len(found)}" for title, found in counted.items()),
        ]
