"""What one decoding of each picture tells us."""

from typing import NamedTuple

import numpy as np

from keras_resnet.data import near_copies
from keras_resnet.data.decoding import Source, UnreadablePicture, full_size, read_upright, to_rgb
from keras_resnet.data.fingerprints import Fingerprints, digest, look_of
from keras_resnet.data.levels import Levels, extent, is_deep
from keras_resnet.data.parallel import THREADS, ordered_map
from keras_resnet.data.splits import Split
from keras_resnet.progress import track
from keras_resnet.resize_rule import ResizeRule

_CHUNK = 32


class Examined(NamedTuple):
    """Each array has a row for each readable picture."""

    rows: np.ndarray  # in the split that was examined
    unreadable: dict[str, str]  # the reason, by name
    prints: Fingerprints
    sizes: np.ndarray  # width and height
    extents: np.ndarray  # the darkest and brightest value of a deep grey picture, else NaN
    outlines: np.ndarray


def examine(pictures: Split) -> Examined:
    starts = range(0, len(pictures), _CHUNK)
    chunks = ordered_map(
        lambda at: list(map(_facts, pictures.sources[at : at + _CHUNK])), starts, 2 * THREADS
    )
    every = [found for chunk in track(chunks, "Checking", len(starts)) for found in chunk]
    unreadable = {pictures.names[row]: one for row, one in enumerate(every) if isinstance(one, str)}
    facts = {row: one for row, one in enumerate(every) if not isinstance(one, str)}
    digests, looks, sizes, extents, outlines = (
        np.array([one[part] for one in facts.values()]) for part in range(5)
    )
    return Examined(
        np.array(list(facts), int), unreadable, Fingerprints(digests, looks), sizes, extents, outlines
    )


def groups_of(readable: Split, found: Examined) -> np.ndarray:
    """A number for each picture, shared by copies, near-copies and the user's groups."""
    exact = near_copies.copies_and_groups(found.prints.digests, readable.groups)
    return near_copies.grouped(exact, found.outlines, readable.strata)


def _facts(source: Source) -> tuple[str, np.ndarray, tuple[int, int], Levels, np.ndarray] | str:
    try:
        picture = read_upright(source, min_side=256)
    except UnreadablePicture as error:
        return error.reason
    rgb, levels = to_rgb(picture, ResizeRule()), extent(picture) if is_deep(picture) else (np.nan, np.nan)
    return digest(source), look_of(rgb), full_size(picture), levels, near_copies.outline_of(rgb)
