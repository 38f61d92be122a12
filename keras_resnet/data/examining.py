"""What one decoding of each picture tells us."""

import hashlib
import os
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from keras_resnet.cache import Arrays, remembered
from keras_resnet.data import near_copies
from keras_resnet.data.decoding import Source, UnreadablePicture, full_size, read_upright, to_rgb
from keras_resnet.data.fingerprints import UNSURE_BITS, Fingerprints, digest, look_of
from keras_resnet.data.levels import Levels, extent, is_deep
from keras_resnet.data.parallel import THREADS, ordered_map
from keras_resnet.data.splits import Split
from keras_resnet.files import stamp_of
from keras_resnet.progress import track
from keras_resnet.resize_rule import ResizeRule

_CHUNK = 32
_FACTS = np.dtype(
    [
        ("digest", "S16"),
        ("look", "u8", 1 + UNSURE_BITS),
        ("size", "i8", 2),
        ("extent", "f8", 2),
        ("outline", "f2", near_copies.FREQUENCIES**2),
    ]
)


class Examined(NamedTuple):
    """Each array has a row for each readable picture."""

    rows: np.ndarray  # in the split that was examined
    unreadable: dict[str, str]  # the reason, by name
    prints: Fingerprints
    sizes: np.ndarray  # width and height
    extents: np.ndarray  # the darkest and brightest value of a deep grey picture, else NaN
    outlines: np.ndarray


def examine(pictures: Split) -> Examined:
    """Files that were slow to examine are remembered, until one of them changes."""

    def still_unreadable(found: Arrays) -> bool:  # a network disk may have been away
        return all(isinstance(_facts(pictures.sources[row]), str) for row in found["unreadable"].tolist())

    key = _key_of(pictures)
    found = (
        remembered("pictures", key, lambda: _decode_all(pictures), still_unreadable)
        if key
        else _decode_all(pictures)
    )
    bad, reasons = found["unreadable"].tolist(), found["reasons"].tolist()
    facts = found["facts"]
    return Examined(
        np.delete(np.arange(len(pictures)), bad),
        {pictures.names[row]: reason for row, reason in zip(bad, reasons, strict=True)},
        Fingerprints(facts["digest"].astype("U16"), facts["look"].copy()),
        facts["size"],
        facts["extent"],
        facts["outline"],
    )


def groups_of(readable: Split, found: Examined) -> np.ndarray:
    """A number for each picture, shared by copies, near-copies and the user's groups."""
    exact, strata = near_copies.copies_and_groups(found.prints.digests, readable.groups), readable.strata
    key = _new_key()
    for part in (found.prints.digests, exact, strata):
        key.update(np.ascontiguousarray(part).data)
    return remembered(
        "groups", key.hexdigest(), lambda: {"groups": near_copies.grouped(exact, found.outlines, strata)}
    )["groups"]


def _new_key() -> "hashlib._Hash":
    return hashlib.sha256(f"{version('keras3-resnet')} {version('pillow')} {_FACTS}".encode())


def _key_of(pictures: Split) -> str | None:
    """None unless all are files."""
    key = _new_key()
    for source in pictures.sources:
        if not isinstance(source, str | os.PathLike):
            return None
        key.update(stamp_of(source).encode())
    return key.hexdigest()


def _decode_all(pictures: Split) -> Arrays:
    starts = range(0, len(pictures), _CHUNK)
    chunks = ordered_map(
        lambda at: list(map(_facts, pictures.sources[at : at + _CHUNK])), starts, 2 * THREADS
    )
    facts, reasons = np.empty(len(pictures), _FACTS), {}
    for row, one in enumerate(one for chunk in track(chunks, "Checking", len(starts)) for one in chunk):
        if isinstance(one, str):
            reasons[row] = one
        else:
            facts[row - len(reasons)] = one
    return {
        "facts": facts[: len(facts) - len(reasons)],
        "unreadable": np.array(list(reasons), int),
        "reasons": np.array(list(reasons.values()), str),
    }


def _facts(source: Source) -> tuple[str, np.ndarray, tuple[int, int], Levels, np.ndarray] | str:
    try:
        picture = read_upright(source, min_side=256)
    except UnreadablePicture as error:
        return error.reason
    rgb, levels = to_rgb(picture, ResizeRule()), extent(picture) if is_deep(picture) else (np.nan, np.nan)
    return digest(source), look_of(rgb), full_size(picture), levels, near_copies.outline_of(rgb)
