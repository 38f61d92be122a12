"""Augmented batches with the teacher's answers to them, which are worked out once for all students."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import keras
import numpy as np
from sklearn.decomposition import PCA

from keras_resnet.compression.network import Network
from keras_resnet.compression.shapes import Size
from keras_resnet.data.batches import TrainingBatches
from keras_resnet.data.parallel import THREADS, ordered_map
from keras_resnet.data.splits import Split
from keras_resnet.data.streams import stream
from keras_resnet.files import atomic
from keras_resnet.inference.heads import softmax
from keras_resnet.models.backbone import last_map
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import say, track
from keras_resnet.training.kernels import use_fast_kernels
from keras_resnet.training.recipes import Recipe

HINTS = 256  # principal components of the teacher's features, which say far more than a few scores do
GRID = 5  # the most cells along a side of the hints' map
FEWEST_LESSONS, MOST_LESSONS = 32, 2000  # batches; longer training goes over them again
BUDGET_SHARE = 0.25


def on_grid(features: Any, grid: tuple[int, ...]) -> Any:
    features = keras.ops.cast(features, "float32")
    return features if features.shape[1:3] == grid else keras.ops.image.resize(features, grid, antialias=True)


@dataclass(frozen=True, eq=False)
class Lessons:
    views: TrainingBatches  # a step gives the same crops at any size
    recipe: Recipe
    dtype: str
    logits: np.ndarray  # steps × batch × classes
    hints: np.ndarray  # steps × batch × rows × columns × components, on disk; pooled, their mean square is 1

    def batch(self, step: int, size: Size) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pictures, hints, and targets that are half the labels and half the teacher's probabilities."""
        step %= len(self.hints)
        images, labels = self.views.batch(step, size)
        return images, self.hints[step], (labels + softmax(self.logits[step])) / 2

    def stream(self, steps: range, size: Size) -> Any:
        batches = stream(lambda step: self.batch(step, size), steps, THREADS)
        return batches.map(lambda images, hints, targets: ((images, hints), targets))


@dataclass(eq=False)
class Teacher:
    network: Network
    pictures: Split
    recipe: Recipe
    seed: int
    dtype: str
    _lessons: Lessons | None = field(default=None, init=False)

    @property
    def steps(self) -> int:
        """The length of a student's full training. More pictures need more steps, but fewer passes."""
        return 40 * round(math.sqrt(len(self.pictures)))

    def lessons(self, folder: Path, minutes: float | None) -> Lessons:
        if self._lessons is None:
            recipe, network, file = self.recipe, self.network, folder / "lessons.npy"
            views = TrainingBatches(
                self.pictures, network.classes, network.rule, seed=self.seed, **recipe.batching
            )
            if not file.exists():
                with atomic(file) as draft:
                    self._write(draft, views, BUDGET_SHARE * 60 * (minutes or math.inf))
            stored = np.load(file, "r")
            self._lessons = Lessons(views, recipe, self.dtype, stored["logits"], stored["hints"])
        return self._lessons

    def _write(self, file: Path, views: TrainingBatches, seconds: float) -> None:
        say("Asking the original about crops of the pictures.")
        answers = self._answers(views)
        sample = [next(answers)]  # which pays for tracing
        began = time.monotonic()
        sample += islice(answers, FEWEST_LESSONS - 1)
        affordable = seconds * len(sample) / (time.monotonic() - began)
        usual = max(self.steps // 2, min(views.steps_per_epoch, self.steps))
        count = int(np.clip(usual if affordable == math.inf else affordable, FEWEST_LESSONS, MOST_LESSONS))

        pooled = np.concatenate([features for features, _ in sample])
        components = PCA(min(HINTS, *pooled.shape), random_state=0).fit(pooled)
        axes = components.components_.T / (components.transform(pooled).std() or 1)
        (kernel, bias), cells = self.network.arrays[HEAD], sample[0][1].shape[:-1]
        lesson = np.dtype([("logits", "f4", (cells[0], len(bias))), ("hints", "f2", (*cells, axes.shape[1]))])
        with file.open("wb") as written:
            header = {"descr": lesson.descr, "fortran_order": False, "shape": (count,)}
            np.lib.format.write_array_header_1_0(written, header)
            for features, maps in track(islice(chain(sample, answers), count), "Asking", count):
                hints = np.tensordot(maps - components.mean_, axes, 1)
                written.write(np.array((features @ kernel + bias, hints), lesson).tobytes())

    def _answers(self, views: TrainingBatches) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each batch, the pooled features and their map."""
        size = height, width = self.network.rule.size
        if min(size) >= 192 and views.augment != "none":
            size = height * 5 // 7, width * 5 // 7  # a crop shows things larger, so it needs fewer pixels
        model = self.network.at_size(size).build(dtype=self.dtype)
        grid = tuple(min(side, GRID) for side in last_map(model).shape[1:3])
        body = keras.Model(model.input, (model.get_layer(HEAD).input, on_grid(last_map(model), grid)))
        use_fast_kernels(body)
        batches = ordered_map(lambda step: views.batch(step, size)[0], range(MOST_LESSONS), ahead=THREADS)
        return map(body.predict_on_batch, batches)
