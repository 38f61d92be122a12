"""Labelled pictures with random access, wherever they are stored."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np

from keras_resnet.data.decoding import Source
from keras_resnet.errors import InputError
from keras_resnet.tasks import SingleLabel, Task


class _Selection(Sequence[Any]):
    """Some items of a sequence, none of them read or copied until asked for."""

    def __init__(self, items: Sequence[Any] | np.ndarray, indices: np.ndarray) -> None:
        self.items, self.indices = items, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Selection(self.items, self.indices[index])
        return self.items[int(self.indices[index])]

    def __iter__(self) -> Iterator[Any]:
        return map(self.items.__getitem__, self.indices.tolist())


class _Chain(Sequence[Any]):
    """Several sequences as one."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts, self.starts = parts, [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: Any) -> Any:
        part = bisect(self.starts, index) - 1
        return self.parts[part][index - self.starts[part]]


@dataclass(frozen=True, eq=False)
class Split:
    sources: Sequence[Source] | np.ndarray
    labels: np.ndarray  # in the task's form, such as indices into the data set's classes
    names: Sequence[str]
    task: Task = field(default_factory=SingleLabel)
    groups: np.ndarray | None = None  # pictures of one group stay on one side

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: Sequence[int] | np.ndarray) -> "Split":
        chosen = np.asarray(indices, dtype=np.int64)
        sources, names = _Selection(self.sources, chosen), _Selection(self.names, chosen)
        groups = None if self.groups is None else self.groups[chosen]
        return Split(sources, self.labels[chosen], names, self.task, groups)

    @property
    def strata(self) -> np.ndarray:
        return self.task.strata(self.labels)

    @property
    def group_numbers(self) -> np.ndarray:
        """Where no groups are known, each picture is its own."""
        return np.arange(len(self)) if self.groups is None else self.groups

    def sample(self, count: int, seed: int, evenly: bool = False) -> "Split":
        """Up to `count` pictures in a random order. `evenly` cuts the large strata first."""
        order = np.random.default_rng(seed).permutation(len(self))
        if evenly and count < len(self):
            strata = self.strata[order]
            each = max(count // len(kinds := np.unique(strata)), 10)
            return self.take(np.concatenate([order[strata == kind][:each] for kind in kinds]))
        return self.take(order[:count])

    @classmethod
    def unlabelled(cls, sources: Sequence[Source] | np.ndarray) -> "Split":
        return cls(sources, np.zeros(len(sources), int), [f"picture {row}" for row in range(len(sources))])


@dataclass(frozen=True, eq=False)
class Dataset:
    classes: tuple[str, ...]
    splits: dict[str, Split] = field(repr=False)  # any of "train", "val" and "test"
    columns: tuple[str, ...] = ()  # the targets, if it is from a table

    @property
    def task(self) -> Task:
        return next(iter(self.splits.values())).task

    @property
    def sides(self) -> np.ndarray:
        """The split of each picture, in the order of the joined splits. Any split's name fits in it."""
        return np.repeat(np.array(list(self.splits), "U5"), list(map(len, self.splits.values())))

    def with_task(self, task: Task) -> "Dataset":
        return replace(self, splits={name: replace(split, task=task) for name, split in self.splits.items()})

    @property
    def train(self) -> Split:
        if "train" not in self.splits:
            raise InputError("the data has no training pictures; give a folder that has a train split")
        return self.splits["train"]

    @property
    def held_out(self) -> Split | None:
        return self.splits.get("test") or self.splits.get("val")

    @property
    def scored_split(self) -> str:
        """The name of the split that a model's score is given on."""
        return next((name for name, split in self.splits.items() if split is self.held_out), "train")


def joined(splits: Sequence[Split]) -> Split:
    if len(splits) == 1:
        return splits[0]
    given = [split.groups for split in splits if split.groups is not None]
    groups = np.concatenate(given) if len(given) == len(splits) else None
    sources, names = _Chain([split.sources for split in splits]), _Chain([split.names for split in splits])
    whole = Split(sources, np.concatenate([split.labels for split in splits]), names, splits[0].task, groups)
    return whole.take(np.arange(len(whole)))


def stratified(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Mark `share` of each class, and at least one picture while two are left. A group goes together."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first))
    shuffled_labels = labels[first][order]
    marked = np.zeros(len(first), bool)
    for label in np.unique(labels):
        members = order[shuffled_labels == label]
        marked[members[: max(round(share * len(members)), len(members) > 2)]] = True
    return marked[group]
