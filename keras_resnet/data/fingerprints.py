"""Knowing a picture again: by its file's digest, and by a perceptual hash when it has been saved anew."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from keras_resnet.card import Card
from keras_resnet.data.decoding import Source
from keras_resnet.data.splits import Split
from keras_resnet.lineage import BUDGET_BITS, Generation, Lineage, sides_of

UNSURE_BITS = 6  # of a hash, which saving again may flip
MOST_COPIES = 8  # more pictures than this with one hash only look alike
MOST_LOOKS = BUDGET_BITS // 32  # with more in a filter, trying every flip would claim strangers
MAYBE_TRAINED = "maybe"

_FLIPS = np.array(list(product((0, 1), repeat=UNSURE_BITS)), np.uint64)
_COSINES = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(16) + 0.5) / 16) / np.sqrt(8)


def digest(source: Source) -> str:
    """A short name for a picture's content, which survives moving and renaming the file."""
    if isinstance(source, str | os.PathLike):
        with Path(source).expanduser().open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    content = source.tobytes() if isinstance(source, np.ndarray | Image.Image) else source
    return hashlib.sha256(content).hexdigest()[:16]


def look_of(picture: Image.Image) -> np.ndarray:
    """The signs of its lowest frequencies as one number, then its least sure bits. Zeros if it is flat."""
    small = picture.convert("L").convert("F").resize((16, 16), Image.Resampling.BILINEAR)
    strengths = (_COSINES @ np.asarray(small) @ _COSINES.T).ravel()[1:]
    bits = np.uint64(1) << np.arange(len(strengths), dtype=np.uint64)
    look = np.array(
        [bits[strengths > 0].sum(), *bits[np.argsort(np.abs(strengths))[:UNSURE_BITS]]], np.uint64
    )
    return look if np.median(np.abs(strengths)) > 1 else np.zeros_like(look)


@dataclass(frozen=True, eq=False)
class Fingerprints:
    digests: np.ndarray
    looks: np.ndarray

    @property
    def digest(self) -> str:
        return digest("".join(sorted(self.digests)).encode())

    def take(self, rows: np.ndarray) -> "Fingerprints":
        return Fingerprints(self.digests[rows], self.looks[rows])


def joined(parts: Sequence[Fingerprints]) -> Fingerprints:
    return Fingerprints(
        np.concatenate([one.digests for one in parts]), np.concatenate([one.looks for one in parts])
    )


def _keys(digests: np.ndarray) -> np.ndarray:
    return np.array([int(one, 16) for one in digests], np.uint64)


def sides(card: Card, prints: Fingerprints) -> np.ndarray:
    """Which side each picture was on for this model or its ancestors; "" for one that is new to it."""
    digests = prints.digests
    found = sides_of(card.lineage.files, _keys(digests)[:, None])
    if card.lineage.looks and (new := np.flatnonzero(found == "")).size:
        looks = prints.looks[new]
        found[new] = sides_of(card.lineage.looks, looks[:, :1] ^ (looks[:, 1:] @ _FLIPS.T))
    if card.held_out:
        # Version 1 lists only its test pictures. Where most of them lie, it may have trained on the rest.
        tested = np.isin(digests, card.held_out)
        at_home = 2 * len(set(digests[tested])) > len(card.held_out)
        found = np.where(found != "", found, np.where(tested, "test", MAYBE_TRAINED if at_home else ""))
    return found


def extended(lineage: Lineage, splits: Mapping[str, Split], prints: Mapping[str, Fingerprints]) -> Lineage:
    """`lineage`, with the pictures that it does not know on these sides yet."""
    files, looks, pairs = {}, {}, []
    for side, own in prints.items():
        keys, first = np.unique(_keys(own.digests), return_index=True)
        new = sides_of(lineage.files, keys[:, None]) != side
        files[side], looks[side] = keys[new], own.looks[first[new], 0]
        pairs.append(np.column_stack([own.looks[first, 0], splits[side].strata[first].astype(np.uint64)]))
    if not (count := sum(map(len, files.values()))):
        return lineage
    # A hash that many pictures share, or pictures of different classes, does not say which one it is.
    every = np.concatenate(pairs)
    hashes, copies = np.unique(every[:, 0], return_counts=True)
    _, classes = np.unique(np.unique(every, axis=0)[:, 0], return_counts=True)
    telling = hashes[(copies <= MOST_COPIES) & (classes == 1) & (hashes > 0)]
    looks = {side: np.intersect1d(own, telling) for side, own in looks.items()}
    useful = count <= MOST_LOOKS and 2 * copies[np.isin(hashes, telling)].sum() > len(every)
    return Lineage(
        (*lineage.files, Generation.of(files)),
        (*lineage.looks, Generation.of(looks)) if useful else lineage.looks,
        lineage.trained + len(files.get("train", ())),
    )
