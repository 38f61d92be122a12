"""Accuracy on labelled pictures."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from keras_resnet.data.datasets import Data, open_dataset
from keras_resnet.data.images import UnreadablePicture
from keras_resnet.data.matching import match_labels
from keras_resnet.data.splits import Dataset
from keras_resnet.errors import InputError
from keras_resnet.inference.classifier import Classifier, check_crops
from keras_resnet.progress import say, track


@dataclass(frozen=True)
class Evaluation:
    top1: float
    top5: float
    images: int  # how many were scored
    split: str  # "test", "val" or "train"; "all" where the data has one part only
    crops: int
    unreadable: tuple[str, ...]  # left out of the scores


def evaluate(model: Any, data: Data, crops: int = 1, split: str | None = None) -> Evaluation:
    """Score any MODEL, or a `Classifier`, on `split`; by default on the held-out pictures of `data`."""
    check_crops(crops)
    # Before the model, which is slow to load, so that a wrong path fails at once.
    dataset = open_dataset(data)
    classifier = model if isinstance(model, Classifier) else Classifier(model)
    dataset = open_dataset(dataset, card=classifier.card)
    name = _choose_split(dataset, split)
    pictures = dataset.splits[name]
    if classifier.card.held_out and not dataset.held_out:
        say("None of the model's held-out pictures is here, so all are scored, even any that it trained on.")
    truths = match_labels(pictures.labels, dataset.classes, classifier.card)

    results: list[Any] = list(
        track(classifier.stream(iter(pictures.sources), crops), "Evaluating", len(pictures))
    )
    failed = np.array([isinstance(result, UnreadablePicture) for result in results])
    for row in np.flatnonzero(failed):
        say(f"Left out: {results[row]}")
    if failed.all():
        raise InputError(f"none of the {len(pictures)} pictures can be read; check the files named above")
    outputs, unreadable = np.stack(list(compress(results, ~failed))), compress(pictures.names, failed)
    top1, top5 = classifier.card.task.scores(truths[~failed], outputs).values()
    whole = list(dataset.splits) == ["train"]
    return Evaluation(top1, top5, len(outputs), "all" if whole else name, crops, tuple(unreadable))


def _choose_split(dataset: Dataset, wanted: str | None) -> str:
    if wanted is None:
        return dataset.scored_split
    if wanted not in dataset.splits:
        raise InputError(f"the data has no split called {wanted!r}; it has {', '.join(dataset.splits)}")
    return wanted
