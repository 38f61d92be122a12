"""Near-copies: a picture saved again, resized, mirrored or exposed differently, or a video's next frame."""

from typing import Any

import numpy as np
from PIL import Image

FREQUENCIES = 12  # along each side
MARGIN = 0.08  # of a side; frames, and crops that differ a little, show mostly there
ALIKE = 0.58  # the cosine from which two outlines are of one thing
SURE = 0.9  # and from which they cannot be mere look-alikes
NEIGHBOURS, SORTINGS = 10, 12
SMALLEST_LIMIT, LIMIT_SHARE = 12, 0.1  # a run of look-alikes is cut at this size, or this share of its class
FAINTEST = 0.02  # an outline of less strength is that of a blank picture

_SIDE = 32
_COSINES = np.cos(np.pi * np.arange(FREQUENCIES)[:, None] * (np.arange(_SIDE) + 0.5) / _SIDE) * 2 / _SIDE
_SHARPENING = np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES])
_MIRRORED = np.tile((-1) ** np.arange(FREQUENCIES), FREQUENCIES).astype(np.int8)


def outline_of(picture: Image.Image) -> np.ndarray:
    """Its low frequencies, at unit length. They are those of its logarithm, which exposure only shifts."""
    width, height = picture.size
    box = MARGIN * width, MARGIN * height, (1 - MARGIN) * width, (1 - MARGIN) * height
    grey = np.asarray(
        picture.convert("L").convert("F").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, box)
    )
    outline = (_COSINES @ np.log(grey + grey.mean() / 4 + 1) @ _COSINES.T * _SHARPENING).ravel()
    strength = np.linalg.norm(outline)
    return (outline / strength if strength > FAINTEST else 0 * outline).astype(np.float16)


def links(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows that are near-copies, closest first, and their cosines."""
    from usearch.index import Index

    rows = np.flatnonzero(outlines.any(axis=1))
    if len(rows) < 2:
        return np.empty((0, 2), int), np.empty(0)
    plain, mirrored = _distinctive(outlines[rows].astype(np.float32))
    # Whole numbers and one thread build the same index on every machine, and so give the same split.
    index = Index(ndim=plain.shape[1], metric="cos", dtype="i8", expansion_add=48, expansion_search=32)
    index.add(np.arange(len(rows)), plain, threads=1)
    found: list[Any] = [index.search(queries, min(NEIGHBOURS, len(rows))) for queries in (plain, mirrored)]
    others, distances = np.hstack([one.keys for one in found]), np.hstack([one.distances for one in found])
    filled = np.hstack([np.arange(one.keys.shape[1]) < one.counts[:, None] for one in found])
    own, place = np.nonzero(filled & (distances < 1 - ALIKE) & (others != np.arange(len(rows))[:, None]))
    twins, likeness = _twins(plain)
    pairs = np.concatenate([np.column_stack([own, others[own, place].astype(int)]), twins])
    cosines = np.concatenate([1 - distances[own, place], likeness])
    order = np.argsort(-cosines, kind="stable")
    return rows[pairs[order]], cosines[order]


def _twins(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nearly equal rows, which sort next to each other by their signs. In the index they can form islands."""
    random, found = np.random.default_rng(0), []
    for _ in range(SORTINGS):
        order = np.lexsort(np.packbits(vectors[:, random.permutation(vectors.shape[1])[:32]] > 0, axis=1).T)
        found.append(np.column_stack([order[:-1], order[1:]]))
    lengths = np.linalg.norm(vectors, axis=1)
    cosines = np.concatenate(
        [
            np.einsum("ij,ij->i", *vectors[pairs.T], dtype=np.int32) / lengths[pairs].prod(axis=1)
            for pairs in found
        ]
    )
    pairs, first = np.unique(np.sort(np.concatenate(found)[cosines >= SURE]), axis=0, return_index=True)
    return pairs, cosines[cosines >= SURE][first]


def _distinctive(outlines: np.ndarray) -> list[np.ndarray]:
    """They and their mirrors, whitened, so that what many share, such as a leaf's shape, counts little."""
    # A few pictures say little about what is usual, and each would be half of it.
    count, width = outlines.shape
    centre, trust = outlines.sum(axis=0) / (count + 30), count / (count + width)
    variances, axes = np.linalg.eigh(np.cov(outlines, rowvar=False))
    whitening = axes / np.sqrt(trust * (variances + 0.1 * variances.mean()) + (1 - trust) ** 2 / width)
    views = [(one - centre) @ whitening for one in (outlines, outlines * _MIRRORED)]
    return [np.rint(127 * one / np.abs(one).max(axis=1, keepdims=True)).astype(np.int8) for one in views]


def copies_and_groups(digests: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """A number for each picture, shared by exact copies and by the pictures of one of the user's groups."""
    from scipy.sparse import coo_array, csgraph

    _, copies = np.unique(digests, return_inverse=True)
    if groups is None:
        return copies
    theirs = len(copies) + groups
    edges = coo_array((np.ones(len(copies)), (copies, theirs)), shape=(theirs.max() + 1,) * 2)
    return csgraph.connected_components(edges, directed=False)[1][copies]


def grouped(groups: np.ndarray, outlines: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """`groups`, joined along the closest pairs first. The limit keeps a video from becoming one group."""
    from scipy.cluster.hierarchy import DisjointSet

    sets, sizes = DisjointSet(np.unique(groups).tolist()), np.bincount(groups).tolist()
    pairs, cosines = links(outlines)
    peers = np.bincount(strata)[strata][pairs].max(axis=1)
    # A small class of look-alikes must stay in three groups or more, or it could not be tested.
    least = np.where(cosines >= SURE, SMALLEST_LIMIT, np.minimum(SMALLEST_LIMIT, np.maximum(peers // 3, 1)))
    limits = np.maximum(LIMIT_SHARE * peers, least)
    for (one, other), limit in zip(groups[pairs].tolist(), limits.tolist(), strict=True):
        if sets[one] != sets[other] and (size := sizes[sets[one]] + sizes[sets[other]]) <= limit:
            sets.merge(one, other)
            sizes[sets[one]] = size
    return np.array([sets[group] for group in groups.tolist()])


def sets_of(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each group that has several, largest first."""
    every = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    return sorted((rows for rows in every if len(rows) > 1), key=len, reverse=True)
