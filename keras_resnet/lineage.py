"""Which pictures a model and its ancestors trained on, were chosen by, or were tested on.

It travels in every exported file, so it is a Bloom filter of the pictures' keys: it never forgets a picture,
and seldom claims a stranger.
"""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

SIDES = ("train", "val", "test")  # once trained on, a picture stays so; otherwise the last run decides
BUDGET_BITS = 2**19
FEWEST_BITS, MOST_BITS = 10, 40  # for a key, which claim 1 stranger in 120 and in 200 million


@dataclass(frozen=True)
class Generation:
    """What one run added."""

    bits: bytes
    hashes: int

    @classmethod
    def of(cls, keys: Mapping[str, np.ndarray]) -> "Generation":
        count = max(sum(map(len, keys.values())), 1)
        each = min(max(BUDGET_BITS // count, FEWEST_BITS), MOST_BITS)
        bits, hashes = np.zeros(max(count * each // 8, 32) * 8, bool), round(each * np.log(2))
        for side, own in keys.items():
            for number in range(hashes):
                bits[_places(own, side, number, len(bits))] = True
        return cls(np.packbits(bits).tobytes(), hashes)

    def holds(self, keys: np.ndarray, side: str) -> np.ndarray:
        bits, left = np.unpackbits(np.frombuffer(self.bits, np.uint8)).view(bool), np.arange(keys.size)
        for number in range(self.hashes):
            left = left[bits[_places(keys.ravel()[left], side, number, len(bits))]]
        return np.isin(np.arange(keys.size), left).reshape(keys.shape)


def _places(keys: np.ndarray, side: str, number: int, size: int) -> np.ndarray:
    """SplitMix64's mixing, with a salt for each side and hash."""
    x = keys.astype(np.uint64) + np.uint64((1 + 3 * number + SIDES.index(side)) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return (x ^ (x >> np.uint64(31))) % np.uint64(size)


@dataclass(frozen=True)
class Lineage:
    files: tuple[Generation, ...] = ()  # keyed by the files' digests
    looks: tuple[Generation, ...] = ()  # keyed by perceptual hashes, which survive saving a picture again
    trained: int = 0  # how many pictures

    def __bool__(self) -> bool:
        return bool(self.files)

    def __add__(self, other: "Lineage") -> "Lineage":
        return Lineage(self.files + other.files, self.looks + other.looks, max(self.trained, other.trained))

    def to_dict(self) -> dict[str, Any]:
        def stored(generations: tuple[Generation, ...]) -> Iterator[list[Any]]:
            return ([base64.b64encode(one.bits).decode(), one.hashes] for one in generations)

        return {"files": [*stored(self.files)], "looks": [*stored(self.looks)], "trained": self.trained}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Lineage":
        files, looks = (
            tuple(Generation(base64.b64decode(bits), min(hashes, MOST_BITS)) for bits, hashes in stored[part])
            for part in ("files", "looks")
        )
        return cls(files, looks, stored["trained"])


def sides_of(generations: tuple[Generation, ...], keys: np.ndarray) -> np.ndarray:
    """The side of each row of keys, any of which may match; "" for a stranger."""
    sides = np.full(len(keys), "", "U5")
    for side, generation in (
        *((side, generation) for generation in generations for side in ("test", "val")),
        *(("train", generation) for generation in generations),
    ):
        sides[generation.holds(keys, side).any(axis=1)] = side
    return sides
