"""One pass over the pictures before training: what cannot be read, what the model knows, and the split."""

import hashlib
import json
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from keras_resnet.card import Card
from keras_resnet.data import fingerprints, near_copies
from keras_resnet.data.examining import examine, groups_of
from keras_resnet.data.fingerprints import MAYBE_TRAINED, Fingerprints
from keras_resnet.data.folders import find_pictures
from keras_resnet.data.levels import Levels, levels_of
from keras_resnet.data.splits import Dataset, Split, joined, stratified
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.lineage import SIDES, Lineage
from keras_resnet.progress import say
from keras_resnet.text import some

TEST_SHARE = 0.1
MOST_UNLABELLED = 20_000
_NAMED = 20  # on the screen; the run's record has them all


@dataclass(frozen=True)
class PreparedData:
    dataset: Dataset  # readable pictures only
    prints: dict[str, Fingerprints]  # by split
    unreadable: dict[str, str]  # the reason, by name
    in_two_splits: list[tuple[str, str]]
    usual_side: int  # the median short side
    usual_aspect: float  # the median of width over height
    levels: Levels | None  # of the deep grey training pictures
    trained_before: np.ndarray  # for each training picture, whether the model has trained on it
    held_outlines: np.ndarray  # of the pictures that are not for training

    @property
    def fingerprint(self) -> str:
        """Changes with any picture's content, target or split, but not with its name."""
        splits = sorted(self.dataset.splits.items())
        content = (
            [name, self.prints[name].digests.tolist(), split.labels.tolist()] for name, split in splits
        )
        return hashlib.sha256(json.dumps([self.dataset.classes, *content]).encode()).hexdigest()

    def lineage(self, before: Lineage) -> Lineage:
        return fingerprints.extended(before, self.dataset.splits, self.prints)


def prepare_data(
    dataset: Dataset,
    val_share: float,
    seed: int,
    card: Card | None = None,
    fewest_test: int = 0,
    by_looks: bool = True,
) -> PreparedData:
    """Where the data has no held-out split, set aside test pictures; where it has no `val`, `val_share`.

    The test share rises, up to double, to reach `fewest_test`. A picture that the `card`'s model knows keeps
    its side. Copies stay together, and `by_looks` near-copies too.
    """
    _check_classes(dataset, card)
    whole = joined(list(dataset.splits.values()))
    rows, unreadable, prints, sizes, extents, outlines = found = examine(whole)
    _list("Leaving out pictures that cannot be read", [f"{name}: {why}" for name, why in unreadable.items()])
    sides = dataset.sides[rows]
    whole = whole.take(rows)

    def parted() -> Dataset:
        return replace(
            dataset, splits={s: whole.take(np.flatnonzero(sides == s)) for s in SIDES if s in sides}
        )

    _check_classes(parted(), card)
    twice = _in_two_splits(whole, sides, prints.digests)
    _list("Pictures in two splits, which no score will count", [" = ".join(pair) for pair in twice])
    before = fingerprints.sides(card, prints) if card else np.full(len(whole), "")
    if moved := int(((before == "train") & (sides != "train")).sum()):
        say(f"Training on {moved} held-out pictures, as the model has trained on them before.")
    test_share = min(max(fewest_test / len(whole), TEST_SHARE), 2 * TEST_SHARE)
    wanted = {"test": 0 if len(set(sides)) > 1 else test_share, "val": 0 if "val" in sides else val_share}
    keeps = {"test": bool(wanted["test"]), "val": "val" not in sides, "train": True}
    for side in (side for side in SIDES if keeps[side]):
        sides[(before == side) & ((sides == "train") | (side == "train"))] = side
    groups = (
        groups_of(whole, found) if by_looks else near_copies.copies_and_groups(prints.digests, whole.groups)
    )
    whole = replace(whole, groups=groups)
    for side, share in wanted.items():
        free = (sides == "train") & np.isin(before, ["", MAYBE_TRAINED] if side == "val" else [""])
        rows = np.flatnonzero(free & ~np.isin(groups, groups[(sides == "train") & ~free]))
        if share and rows.size:
            sides[rows[stratified(whole.take(rows).strata, groups[rows], share, seed)]] = side

    return PreparedData(
        parted(),
        {side: prints.take(np.flatnonzero(sides == side)) for side in SIDES if side in sides},
        unreadable,
        twice,
        usual_side=int(np.median(sizes.min(axis=1))),
        usual_aspect=float(np.median(sizes[:, 0] / sizes[:, 1])),
        levels=levels_of(extents[sides == "train"]),
        trained_before=np.isin(before, ["train", MAYBE_TRAINED])[sides == "train"],
        held_outlines=outlines[sides != "train"],
    )


def find_unlabelled(folder: StrPath, data: PreparedData, card: Card, seed: int) -> tuple[Split, Fingerprints]:
    """A folder's readable pictures, without copies of the data's own or near-copies of held-out ones."""
    if not (files := find_pictures(folder)):
        raise InputError(f"{folder} holds no pictures; give a folder with some, or leave it out")
    chosen = replace(Split.unlabelled(files), names=list(map(str, files))).sample(MOST_UNLABELLED, seed)
    found = examine(chosen)
    reasons = [f"{name}: {why}" for name, why in found.unreadable.items()]
    _list("Leaving out unlabelled pictures that cannot be read", reasons)
    if not (count := len(found.rows)):
        raise InputError(f"none of the pictures in {folder} can be read; check the files named above")
    chosen, prints = chosen.take(found.rows), found.prints
    pairs, _ = near_copies.links(np.concatenate([found.outlines, data.held_outlines]))
    held = np.isin(fingerprints.sides(card, prints), ["val", "test"])
    known = np.flatnonzero(held | np.isin(prints.digests, data.prints["train"].digests))
    leaking = pairs.min(axis=1)[pairs.max(axis=1) >= count]
    new = np.setdiff1d(np.unique(prints.digests, return_index=True)[1], [*known, *leaking])
    if not new.size:
        raise InputError(
            f"{folder} holds only copies of the data's pictures; give other pictures, or leave it out"
        )
    if len(new) < count:
        say(f"Leaving out {count - len(new)} unlabelled pictures that copy others.")
    return chosen.take(new), prints.take(new)


def _check_classes(dataset: Dataset, card: Card | None) -> None:
    counts = dataset.task.examples(dataset.train.labels, len(dataset.classes))
    known = set(card.labels if card else ())  # a model does not need pictures of what it has learned
    learned = [name for name, count in zip(dataset.classes, counts, strict=True) if count or name in known]
    dataset.task.check_names(learned)
    if missing := sorted(set(dataset.classes) - set(learned)):
        raise InputError(
            f"no readable training picture for {some(missing, _NAMED)}; add some, "
            "or rename or remove the class"
        )


def _in_two_splits(pictures: Split, sides: np.ndarray, digests: np.ndarray) -> list[tuple[str, str]]:
    pairs = []
    for one, other in combinations((np.flatnonzero(sides == side) for side in sorted(set(sides))), 2):
        _, here, there = np.intersect1d(digests[one], digests[other], return_indices=True)
        pairs += [
            (pictures.names[i], pictures.names[j]) for i, j in zip(one[here], other[there], strict=True)
        ]
    return sorted(pairs)


def _list(title: str, lines: list[str]) -> None:
    if lines:
        say(f"{title} ({len(lines)}):")
        for line in lines[:_NAMED]:
            say(f"  {line}")
    if len(lines) > _NAMED:
        say("  run.json names the rest")
