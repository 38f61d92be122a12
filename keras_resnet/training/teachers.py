"""The teachers of `train`: DINOv2, or a model of ours. A teacher sees each picture once, whole."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from keras_resnet.card import Card
from keras_resnet.data.batches import Batch, TrainingBatches, ValidationBatches
from keras_resnet.data.fingerprints import digest
from keras_resnet.data.splits import Split, joined
from keras_resnet.errors import KerasResNetError
from keras_resnet.inference.classifier import Classifier
from keras_resnet.inference.runtimes import KerasRuntime
from keras_resnet.progress import say, track
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.training.hints import hint_axes
from keras_resnet.training.probe import features_of, fit_head
from keras_resnet.training.trials import Trials
from keras_resnet.weights import dinov2
from keras_resnet.weights.checkpoints import DINOV2

CLEARLY_BETTER = 0.75  # a teacher's error in a trial, as a share of the student's
SMALLEST_SIDE, LARGEST_SIDE = 154, 224  # of a square with as many pixels as DINOv2 is shown
LABELLED_SHARE = 0.25  # the least, in a batch
INVERSE_PENALTY = 30.0  # of the head that labels pictures


class Teacher(ABC):
    @abstractmethod
    def features(self, pictures: Split) -> np.ndarray: ...

    def own_answers(self, pictures: Split, card: Card) -> np.ndarray | None:
        """Its outputs for the card's labels, if it has learned just those."""
        return None


@dataclass(eq=False)
class Dinov2(Teacher):
    student_rule: ResizeRule
    _seen: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def _rule(self) -> ResizeRule:
        side = math.sqrt(math.prod(self.student_rule.size))
        scale = min(max(side, SMALLEST_SIDE), LARGEST_SIDE) / side / dinov2.PATCH
        height, width = (max(round(length * scale), 1) * dinov2.PATCH for length in self.student_rule.size)
        return replace(self.student_rule, size=(height, width))

    @cached_property
    def _model(self) -> Any:
        say(
            f"Loading the teacher {DINOV2.name}, which is a download of {dinov2.MEGABYTES} MB the first time."
        )
        return dinov2.build(self._rule.size)

    def features(self, pictures: Split) -> np.ndarray:
        keys = list(map(digest, pictures.sources))
        rows = [row for row, key in enumerate(keys) if key not in self._seen]
        if rows:
            found = features_of(self._model, pictures.take(rows), self._rule, "Teacher")
            self._seen |= dict(zip((keys[row] for row in rows), found, strict=True))
        return np.array([self._seen[key] for key in keys])


@dataclass(eq=False)
class TrainedModel(Teacher):
    classifier: Classifier

    def features(self, pictures: Split) -> np.ndarray:
        """An exported file has only its outputs to give."""
        whole = isinstance(self.classifier.runtime, KerasRuntime)
        return _outputs(self.classifier.embedder if whole else self.classifier, pictures)

    def own_answers(self, pictures: Split, card: Card) -> np.ndarray | None:
        own = self.classifier.card
        if not own.named or own.task.name != card.task.name or sorted(own.labels) != sorted(card.labels):
            return None
        outputs = _outputs(self.classifier, pictures)[:, [own.labels.index(name) for name in card.labels]]
        return card.task.as_targets(outputs)


def _outputs(classifier: Classifier, pictures: Split) -> np.ndarray:
    return classifier.probabilities(track(iter(pictures.sources), "Teacher", len(pictures)))


def helps(teacher: Teacher, trials: Trials) -> bool:
    """Whether the teacher's features predict the training labels better than the student's own do."""
    if not trials.possible:
        say("Teacher: none, as the pictures are too few to show that one helps.")
        return False
    try:
        features = teacher.features(trials.pictures)
    except KerasResNetError as error:
        say(f"Teacher: none, as we {error}.")
        return False
    share = trials.errors(features).mean() / (trials.own_errors.mean() + 1e-9)
    better = bool(share < CLEARLY_BETTER)
    name = DINOV2.name
    say(
        f"Teacher: {name if better else 'none'}; "
        f"in a trial, {name}'s features changed the error by {share - 1:+.0%}."
    )
    return better


def taught(
    teacher: Teacher, train: Split, unlabelled: Split | None, card: Card, balance: float
) -> tuple[Split, np.ndarray, np.ndarray]:
    """The pictures to draw from; for each its targets, then hints at the teacher's features; and its row."""
    task, width = card.task, len(card.labels)
    features, targets = teacher.features(train), task.targets(train.labels, width)
    pictures, rows = train, np.arange(len(train))
    if unlabelled:
        more = teacher.features(unlabelled)
        if (answers := teacher.own_answers(unlabelled, card)) is None:
            kernel, bias = fit_head(features, train, balance, INVERSE_PENALTY)
            answers = task.activate(more @ kernel + bias)
        pictures = joined([train, replace(unlabelled, labels=task.labels_of(answers), task=task)])
        features, targets = np.concatenate([features, more]), np.concatenate([targets, answers])
        repeats = max(round(LABELLED_SHARE / (1 - LABELLED_SHARE) * len(unlabelled) / len(train)), 1)
        rows = np.concatenate([np.tile(rows, repeats), len(train) + np.arange(len(unlabelled))])
    centre, axes = hint_axes(features)
    return pictures.take(rows), np.hstack([targets, (features - centre) @ axes], dtype=np.float32)[rows], rows


@dataclass(eq=False)
class TaughtBatches(TrainingBatches):
    """`((pictures, hints), targets)`, from the rows that `taught` gives."""

    answers: np.ndarray = field(kw_only=True)

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        return self.answers[rows]

    def batch(self, step: int, size: tuple[int, int] | None = None) -> Batch:
        images, answers = super().batch(step, size)
        return (images, answers[:, None, None, self.classes :]), answers[:, : self.classes]


@dataclass(eq=False)
class UnhintedBatches(ValidationBatches):
    """For a model that takes hints. Its scores leave them out, so zeros will do."""

    hints: int = field(kw_only=True)

    def batch(self, step: int, size: tuple[int, int] | None = None) -> Batch:
        images, *rest = super().batch(step, size)
        return (images, np.zeros((len(images), 1, 1, self.hints), np.float32)), *rest
