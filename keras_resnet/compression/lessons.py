"""Augmented batches with the teacher's answers to them, which are worked out once for all students."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import say, track
from keras_resnet.training.probe import pooled_body
from keras_resnet.training.recipes import Recipe

HINTS = 256  # principal components of the teacher's features, which say far more than a few scores do
FEWEST_LESSONS, MOST_LESSONS = 32, 2000  # batches; longer training goes over them again
BUDGET_SHARE = 0.2
_SAMPLED_LESSONS = 64  # to find the components on


@dataclass(frozen=True, eq=False)
class Lessons:
    views: TrainingBatches  # a step gives the same crops at any size
    recipe: Recipe
    dtype: str
    logits: np.ndarray  # steps × batch × classes
    hints: np.ndarray  # steps × batch × components, with a mean square of 1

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
        return 20 * round(math.sqrt(len(self.pictures)))

    def lessons(self, folder: Path, minutes: float | None) -> Lessons:
        if self._lessons is None:
            recipe, network, file = self.recipe, self.network, folder / "lessons.npz"
            views = TrainingBatches(
                self.pictures, network.classes, network.rule, seed=self.seed, **recipe.batching
            )
            if not file.exists():
                with atomic(file) as draft:
                    np.savez(draft, *self._answers(self._features(views, minutes)))
            with np.load(file) as stored:
                self._lessons = Lessons(views, recipe, self.dtype, *stored.values())
        return self._lessons

    def _features(self, views: TrainingBatches, minutes: float | None) -> np.ndarray:
        say("Asking the original about crops of the pictures.")
        size = height, width = self.network.rule.size
        if (
            min(size) >= 192 and views.augment != "none"
        ):  # a crop shows things larger, so it needs fewer pixels
            size = height * 5 // 7, width * 5 // 7
        body = pooled_body(self.network.at_size(size).build(dtype=self.dtype))
        usual = max(self.steps // 3, min(views.steps_per_epoch, self.steps), FEWEST_LESSONS)
        count = min(5 * usual if minutes else usual, MOST_LESSONS)
        deadline, features = time.monotonic() + BUDGET_SHARE * 60 * (minutes or math.inf), []
        batches = ordered_map(lambda step: views.batch(step, size)[0], range(count), ahead=THREADS)
        for images in track(batches, "Asking", count):
            features.append(body.predict_on_batch(images))
            if len(features) >= FEWEST_LESSONS and time.monotonic() > deadline:
                break
        return np.stack(features)

    def _answers(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sample = np.concatenate(features[:_SAMPLED_LESSONS])
        components = PCA(min(HINTS, *sample.shape), random_state=0).fit(sample)
        hints = (features - components.mean_) @ components.components_.T
        kernel, bias = self.network.arrays[HEAD]
        return features @ kernel + bias, hints / (hints.std() or 1)
