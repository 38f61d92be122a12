"""Batches for `model.fit`, streamed in bounded memory.

A training batch depends only on the seed and its step, so a run can go on from any step, and several
processes can each make their own share of it.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from keras_resnet.data.augment import AUGMENTATIONS, DRAWS, Views, resized
from keras_resnet.data.images import Source, in_stacks, load_image
from keras_resnet.data.parallel import THREADS
from keras_resnet.data.processes import in_a_process
from keras_resnet.data.splits import Split
from keras_resnet.resize_rule import ResizeRule

Batch = tuple[Any, ...]
_ORDER, _DRAWS, _LOOKS = 0, 1, 2  # separate streams of random numbers
CORES_FOR_PROCESSES, TIMES_THE_CACHE = 8, 4


class PictureCache:
    """Keeps the first pictures that fit. Evicting would gain nothing, as each epoch reads all of them."""

    def __init__(self, megabytes: float = 512) -> None:
        self._bytes = self._room = megabytes * 2**20
        self._lock = threading.Lock()
        self._files: dict[Any, dict[Any, np.ndarray]] = {}

    def is_too_small(self, pictures: int, rule: ResizeRule) -> bool:
        """Whether nearly all of so many pictures would be read again in every epoch."""
        return pictures * 3 * rule.size[0] * rule.size[1] > TIMES_THE_CACHE * self._bytes

    def over(
        self, split: Split, load: Callable[[Source, ResizeRule], np.ndarray], rule: ResizeRule
    ) -> Callable[[int], np.ndarray]:
        """Splits that share files share their pictures."""
        files = _are_files(split)
        kept = self._files.setdefault((load, rule), {}) if files else {}

        def picture(index: int) -> np.ndarray:
            key = split.sources[index] if files else index
            if (image := kept.get(key)) is None:
                image = load(split.sources[index], rule)
                with self._lock:
                    if image.nbytes <= self._room:
                        self._room -= image.nbytes
                        kept[key] = image
            return image

        return picture

    def whole(
        self, split: Split, rule: ResizeRule, size: tuple[int, int], count: int
    ) -> Iterator[np.ndarray]:
        """Batches at `size`, from the pictures that `whole` and `zoom` vary, so that each is decoded once."""
        picture, smaller = self.over(split, AUGMENTATIONS["whole"].prepare, rule), replace(rule, size=size)
        return in_stacks(lambda index: resized(picture(index), smaller), range(len(split)), count)


@dataclass(eq=False)
class _Batches:
    split: Split
    classes: int
    rule: ResizeRule
    batch_size: int  # over all processes
    cache: PictureCache = field(default_factory=PictureCache, kw_only=True)
    process: int = field(default=0, kw_only=True)
    processes: int = field(default=1, kw_only=True)

    @property
    def _share(self) -> slice:
        size = self.batch_size // self.processes
        return slice(self.process * size, (self.process + 1) * size)

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        return self.split.task.targets(self.split.labels[rows], self.classes)

    def _stream(self, batch: Callable[[int], Batch], steps: range) -> Any:
        from keras_resnet.data.streams import stream  # starts Keras

        # Tiny pictures spend their time in Python, where more threads only wait for each other.
        return stream(batch, steps, threads=1 if max(self.rule.size) <= 64 else THREADS)


@dataclass(eq=False)
class TrainingBatches(_Batches):
    """Shuffled, augmented `(uint8 pictures, one-hot targets)`."""

    augment: str = "gentle_crop"
    flip: bool = True
    mixup: float = 0.0
    balance: float = 0.0  # 1 draws every class equally often, and 0 every picture
    seed: int = 0
    turns: int = 1  # orientations: 2 adds half turns, and 4 quarter turns
    lighting: float = 0.0
    held_back: Sequence[int] = field(default=(), kw_only=True)  # rows that are left out before `held_until`
    held_until: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        self._picture = self.cache.over(self.split, AUGMENTATIONS[self.augment].prepare, self.rule)
        # Opening a file and copying its pixels hold the GIL, so threads cannot use many cores.
        many = THREADS >= CORES_FOR_PROCESSES and self.cache.is_too_small(len(self.split), self.rule)
        self._in_processes = many and _are_files(self.split)
        self._order = lru_cache(maxsize=2)(self._draw_order)

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(len(self.split), self.batch_size)

    def stream(self, start: int = 0, stop: int = 2**31, size: tuple[int, int] | None = None) -> Any:
        """What to pass to `fit`, with `steps_per_epoch`. It begins at step `start`."""
        return self._stream(lambda step: self.batch(step, size), range(start, stop))

    def drawn(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.random.Generator]:
        """A step's rows, their draws and their looks, and where further numbers come from."""
        epoch, position = divmod(step, self.steps_per_epoch)
        rows = self._order(epoch, step < self.held_until)[position][self._share]
        random = np.random.default_rng([self.seed, _DRAWS, step])
        draws = random.random((self.batch_size, DRAWS))[self._share]
        looks = np.random.default_rng([self.seed, _LOOKS, step]).random((self.batch_size, 3))[self._share]
        return rows, draws, looks, random

    def views(self, size: tuple[int, int] | None = None) -> Views:
        return Views(self.augment, self.rule, size or self.rule.size, self.flip, self.turns, self.lighting)

    def batch(self, step: int, size: tuple[int, int] | None = None) -> Batch:
        (rows, draws, looks, random), views = self.drawn(step), self.views(size)
        if self._in_processes:
            files = [self.split.sources[row] for row in rows.tolist()]
            images = in_a_process(views.of_files, files, draws, looks)
        else:
            images = views.of(map(self._picture, rows.tolist()), draws, looks)
        targets = self._targets(rows)
        if not self.mixup:
            return images, targets
        # Neighbours mix, so that no process needs another's pictures.
        partners = np.minimum(np.arange(len(rows)) ^ 1, len(rows) - 1)
        own = random.beta(self.mixup, self.mixup, self.batch_size)[self._share].astype(np.float32)
        own = np.maximum(own, 1 - own)[:, None]
        flat = images.reshape(len(rows), -1)
        mixed = (own * flat + (1 - own) * flat[partners] + 0.5).astype(np.uint8).reshape(images.shape)
        return mixed, own * targets + (1 - own) * targets[partners]

    def _draw_order(self, epoch: int, holding: bool) -> np.ndarray:
        random = np.random.default_rng([self.seed, _ORDER, epoch])
        order = random.permutation(len(self.split))
        if holding:
            order = order[~np.isin(order, self.held_back)]
        if self.balance:
            # Evenly spaced draws take each picture as often as its weight says, give or take one.
            ends = np.cumsum(balancing_weights(self.split.strata, self.balance)[order])
            spots = (np.arange(len(order)) + random.random()) * ends[-1] / len(order)
            order = random.permutation(order[np.searchsorted(ends, spots)])
        return np.resize(order, (self.steps_per_epoch, self.batch_size))


@dataclass(eq=False)
class ValidationBatches(_Batches):
    """`(pictures, targets, weights)` under the resize rule. Weights of zero fill up the last batch."""

    def __post_init__(self) -> None:
        self._picture = self.cache.over(self.split, load_image, self.rule)

    @property
    def steps(self) -> int:
        return -(-len(self.split) // self.batch_size)

    def stream(self, size: tuple[int, int] | None = None) -> Any:
        """What to pass to `fit` as `validation_data`, with `validation_steps`."""
        return self._stream(lambda step: self.batch(step, size), range(self.steps))

    def batch(self, step: int, size: tuple[int, int] | None = None) -> Batch:
        places = (step % self.steps * self.batch_size + np.arange(self.batch_size))[self._share]
        rows, rule = places % len(self.split), replace(self.rule, size=size or self.rule.size)
        images = np.stack([resized(self._picture(row), rule) for row in rows.tolist()])
        return images, self._targets(rows), (places < len(self.split)).astype(np.float32)


def _are_files(split: Split) -> bool:
    return all(isinstance(source, str | os.PathLike) for source in split.sources)


def steps_per_epoch(pictures: int, batch_size: int) -> int:
    return max(pictures // batch_size, 1)


def balancing_weights(strata: np.ndarray, balance: float) -> np.ndarray:
    weights = np.bincount(strata)[strata] ** -float(balance)
    return weights / weights.mean()


def balanced_count(strata: np.ndarray) -> float:
    """How many pictures there would be if every class were like the small ones. One stray class is not."""
    sizes = np.unique(strata, return_counts=True)[1]
    return min(float(np.quantile(sizes, 0.25)) * len(sizes), len(strata))
