"""One pass over the pictures before training: what cannot be read, what the model knows, and the split."""

import hashlib
import json
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from keras_resnet.card import Card
from keras_resnet.data import fingerprints, near_copies
from keras_resnet.data.decoding import Source, UnreadablePicture, read_upright, to_rgb
from keras_resnet.data.fingerprints import MAYBE_TRAINED, Fingerprints, digest, look_of
from keras_resnet.data.folders import find_pictures
from keras_resnet.data.levels import Levels, extent, is_deep, levels_for
from keras_resnet.data.parallel import THREADS, ordered_map
from keras_resnet.data.splits import Dataset, Split, joined, stratified
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.lineage import SIDES, Lineage
from keras_resnet.progress import say, track
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.text import some

TEST_SHARE = 0.1
MOST_UNLABELLED = 20_000
_CHUNK = 32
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
    trained_before: int  # how many of the training pictures the model had trained on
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


class _Facts(NamedTuple):
    digest: str
    look: np.ndarray
    size: tuple[int, int]
    extent: Levels | None
    outline: np.ndarray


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
    found = {name: _examine_all(split, name) for name, split in dataset.splits.items()}
    every, whole = [one for own in found.values() for one in own], joined(list(dataset.splits.values()))
    unreadable = {whole.names[row]: one for row, one in enumerate(every) if isinstance(one, str)}
    _list("Leaving out pictures that cannot be read", [f"{name}: {why}" for name, why in unreadable.items()])
    facts = {row: one for row, one in enumerate(every) if not isinstance(one, str)}
    whole, good = whole.take(list(facts)), list(facts.values())
    sides = np.repeat(np.array(list(found), "U5"), list(map(len, found.values())))[list(facts)]
    prints = Fingerprints(np.array([one.digest for one in good]), np.array([one.look for one in good]))

    def parted() -> Dataset:
        return replace(
            dataset, splits={s: whole.take(np.flatnonzero(sides == s)) for s in SIDES if s in sides}
        )

    _check_classes(parted(), card)
    twice = _in_two_splits(whole, sides, prints.digests)
    _list("Pictures in two splits, which no score will count", [" = ".join(pair) for pair in twice])
    before = fingerprints.sides(card, whole, prints) if card else np.full(len(whole), "")
    if moved := int(((before == "train") & (sides != "train")).sum()):
        say(f"Training on {moved} held-out pictures, as the model has trained on them before.")
    test_share = min(max(fewest_test / len(whole), TEST_SHARE), 2 * TEST_SHARE)
    wanted = {"test": 0 if len(set(sides)) > 1 else test_share, "val": 0 if "val" in sides else val_share}
    keeps = {"test": bool(wanted["test"]), "val": "val" not in sides, "train": True}
    for side in (side for side in SIDES if keeps[side]):
        sides[(before == side) & ((sides == "train") | (side == "train"))] = side
    groups, outlines = _groups(whole, prints.digests), np.array([one.outline for one in good])
    if by_looks:
        groups = near_copies.grouped(groups, near_copies.links(outlines), whole.strata)
    whole = replace(whole, groups=groups)
    for side, share in wanted.items():
        free = (sides == "train") & np.isin(before, ["", MAYBE_TRAINED] if side == "val" else [""])
        rows = np.flatnonzero(free & ~np.isin(groups, groups[(sides == "train") & ~free]))
        if share and rows.size:
            sides[rows[stratified(whole.take(rows).strata, groups[rows], share, seed)]] = side

    sizes = np.array([one.size for one in good])
    extents = np.array(
        [one.extent for one, side in zip(good, sides, strict=True) if one.extent and side == "train"]
    )
    return PreparedData(
        parted(),
        {side: prints.take(np.flatnonzero(sides == side)) for side in SIDES if side in sides},
        unreadable,
        twice,
        usual_side=int(np.median(sizes.min(axis=1))),
        usual_aspect=float(np.median(sizes[:, 0] / sizes[:, 1])),
        levels=levels_for(extents.min(), extents.max()) if extents.size else None,
        trained_before=int(np.isin(before, ["train", MAYBE_TRAINED]).sum()),
        held_outlines=outlines[sides != "train"],
    )


def find_unlabelled(folder: StrPath, data: PreparedData, card: Card, seed: int) -> tuple[Split, Fingerprints]:
    """A folder's readable pictures, without those in the card's lineage or near-copies of held-out ones."""
    if not (files := find_pictures(folder)):
        raise InputError(f"{folder} holds no pictures; give a folder with some, or leave it out")
    chosen = replace(Split.unlabelled(files), names=list(map(str, files))).sample(MOST_UNLABELLED, seed)
    every = _examine_all(chosen, "unlabelled")
    unreadable = [
        f"{name}: {one}" for name, one in zip(chosen.names, every, strict=True) if isinstance(one, str)
    ]
    _list("Leaving out unlabelled pictures that cannot be read", unreadable)
    facts = {one.digest: (row, one) for row, one in enumerate(every) if not isinstance(one, str)}
    if not facts:
        raise InputError(f"none of the pictures in {folder} can be read; check the files named above")
    chosen, good = chosen.take([row for row, _ in facts.values()]), [one for _, one in facts.values()]
    prints = Fingerprints(np.array(list(facts)), np.array([one.look for one in good]))
    pairs = near_copies.links(np.concatenate([[one.outline for one in good], data.held_outlines]))
    leaking = pairs.min(axis=1)[pairs.max(axis=1) >= len(good)]
    new = np.setdiff1d(np.flatnonzero(fingerprints.sides(card, chosen, prints) == ""), leaking)
    if not new.size:
        raise InputError(
            f"{folder} holds only copies of the data's pictures; give other pictures, or leave it out"
        )
    if len(new) < len(good):
        say(f"Leaving out {len(good) - len(new)} unlabelled pictures that copy the data's own.")
    return chosen.take(new), prints.take(new)


def _groups(pictures: Split, digests: np.ndarray) -> np.ndarray:
    """Copies go together, and so do the pictures of one of the user's groups."""
    from scipy.sparse import coo_array, csgraph

    _, copies = np.unique(digests, return_inverse=True)
    if pictures.groups is None:
        return copies
    theirs = len(copies) + pictures.groups
    links = coo_array((np.ones(len(copies)), (copies, theirs)), shape=(theirs.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][copies]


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


def _examine(source: Source) -> _Facts | str:
    try:
        picture = read_upright(source, min_side=256)  # large JPEGs come out reduced, but never look small
    except UnreadablePicture as error:
        return error.reason
    rgb, levels = to_rgb(picture, ResizeRule()), extent(picture) if is_deep(picture) else None
    return _Facts(digest(source), look_of(rgb), picture.size, levels, near_copies.outline_of(rgb))


def _examine_all(split: Split, name: str) -> list[_Facts | str]:
    starts = range(0, len(split), _CHUNK)
    chunks = ordered_map(lambda i: [_examine(s) for s in split.sources[i : i + _CHUNK]], starts, 2 * THREADS)
    return [found for chunk in track(chunks, f"Checking {name}", len(starts)) for found in chunk]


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
