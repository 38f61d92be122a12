"""One pass over the pictures before training: what cannot be read, what is there twice, and the split."""

import hashlib
import json
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from keras_resnet.data.decoding import Source, UnreadablePicture, decode
from keras_resnet.data.images import unless_unreadable
from keras_resnet.data.parallel import THREADS, ordered_map
from keras_resnet.data.splits import Dataset, Split, digest, stratified
from keras_resnet.errors import InputError
from keras_resnet.progress import say, track

TEST_SHARE = 0.1
_CHUNK = 32
_NAMED = 20  # on the screen; the run's record has them all


@dataclass(frozen=True)
class PreparedData:
    dataset: Dataset  # readable pictures only
    unreadable: dict[str, str]  # the reason, by name
    in_two_splits: list[tuple[str, str]]
    held_out: tuple[str, ...]  # the digests of the test pictures, if we chose them
    usual_side: int  # the median short side
    fingerprint: str  # changes with any picture's content, class or split, but not with its name


def prepare_data(dataset: Dataset, val_share: float, seed: int) -> PreparedData:
    """Where the data has no held-out split, set aside test pictures; where it has no `val`, `val_share`."""
    _check_classes(dataset)
    splits, digests, sides = {}, {}, []
    unreadable: dict[str, str] = {}
    for name, split in dataset.splits.items():
        findings = _examine_all(split, name)
        unreadable |= {
            split.names[row]: found for row, found in enumerate(findings) if isinstance(found, str)
        }
        good = {row: found for row, found in enumerate(findings) if not isinstance(found, str)}
        if good:
            splits[name], digests[name] = split.take(list(good)), np.array([d for d, _ in good.values()])
            sides += [side for _, side in good.values()]
    _list("Leaving out pictures that cannot be read", [f"{n}: {why}" for n, why in unreadable.items()])
    _check_classes(Dataset(dataset.classes, splits))

    twice = _in_two_splits(splits, digests)
    _list("Pictures in two splits, which flatter the scores", [" = ".join(pair) for pair in twice])
    wanted = {"test": 0 if len(splits) > 1 else TEST_SHARE, "val": 0 if "val" in splits else val_share}
    for name, share in wanted.items():
        train, known = splits["train"], digests["train"]
        if share and (marked := stratified(train.strata, known, share, seed)).any():
            for part, rows in ((name, np.flatnonzero(marked)), ("train", np.flatnonzero(~marked))):
                splits[part], digests[part] = train.take(rows), known[rows]

    content = [
        dataset.classes,
        *([n, digests[n].tolist(), splits[n].labels.tolist()] for n in sorted(splits)),
    ]
    return PreparedData(
        Dataset(dataset.classes, splits),
        unreadable,
        twice,
        held_out=tuple(np.unique(digests.get("test", [])).tolist()) if wanted["test"] else (),
        usual_side=int(np.median(sides)),
        fingerprint=hashlib.sha256(json.dumps(content).encode()).hexdigest(),
    )


def _check_classes(dataset: Dataset) -> None:
    trained = set(np.unique(dataset.train.labels).tolist())
    if len(trained) < 2:
        only = dataset.classes[trained.pop()]
        raise InputError(f"there is only one class to train on, {only!r}; add a folder for another class")
    if missing := [name for label, name in enumerate(dataset.classes) if label not in trained]:
        names = ", ".join(map(repr, missing[:_NAMED]))
        raise InputError(f"no readable training picture for {names}; add some, or rename or remove the class")


def _examine(source: Source) -> tuple[str, int] | str:
    picture = unless_unreadable(decode, source, 256)  # large JPEGs come out reduced, but never look small
    return picture.reason if isinstance(picture, UnreadablePicture) else (digest(source), min(picture.size))


def _examine_all(split: Split, name: str) -> list[tuple[str, int] | str]:
    starts = range(0, len(split), _CHUNK)
    chunks = ordered_map(lambda i: [_examine(s) for s in split.sources[i : i + _CHUNK]], starts, 2 * THREADS)
    return [found for chunk in track(chunks, f"Checking {name}", len(starts)) for found in chunk]


def _in_two_splits(splits: dict[str, Split], digests: dict[str, np.ndarray]) -> list[tuple[str, str]]:
    pairs = []
    for one, other in combinations(sorted(splits), 2):
        _, here, there = np.intersect1d(digests[one], digests[other], return_indices=True)
        pairs += [(splits[one].names[i], splits[other].names[j]) for i, j in zip(here, there, strict=True)]
    return sorted(pairs)


def _list(title: str, lines: list[str]) -> None:
    if lines:
        say(f"{title} ({len(lines)}):")
        for line in lines[:_NAMED]:
            say(f"  {line}")
    if len(lines) > _NAMED:
        say("  run.json names the rest")
