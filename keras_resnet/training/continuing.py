"""Training a trained model further on the same task, without losing what it knows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from keras_resnet.card import Card
from keras_resnet.data.datasets import Data, is_table, open_dataset
from keras_resnet.data.matching import aligned, match_classes
from keras_resnet.data.preparation import PreparedData
from keras_resnet.data.splits import Dataset
from keras_resnet.errors import InputError
from keras_resnet.progress import quiet, say
from keras_resnet.text import plain, some
from keras_resnet.training.request import Request

INHERITED = (
    "augment",
    "flip",
    "turns",
    "lighting",
    "balance",
)  # they describe the data, and so outlast a run
MOST = 0.9  # with this share of all that the model has seen, the data needs no care


def open_for(card: Card | None, data: Data, **options: Any) -> tuple[Dataset, bool]:
    """The data, and whether it continues the model's task. If so, the model's labels come first, in order."""
    if not (card and card.named and card.task.trainable):
        return open_dataset(data, **options), False
    continues = False
    with suppress(InputError), quiet():  # a trial, as the model's task may not fit the data at all
        dataset = open_dataset(data, card, **options)
        columns = [*map(plain, dataset.columns)] if card.columns and is_table(data) else None
        if dataset.task.name == card.task.name and columns in (None, [*map(plain, card.columns)]):
            new = [name for name in dataset.classes if not _is_known(name, card)]
            continues = len(new) < len(dataset.classes)
    if not continues:
        return open_dataset(data, **options), False
    return _under_labels(open_dataset(data, card, **options), card, new), True


def _is_known(name: str, card: Card) -> bool:
    try:
        match_classes([name], card)
    except InputError:
        return False
    return True


def _under_labels(dataset: Dataset, card: Card, new: Sequence[str]) -> Dataset:
    task = type(card.task)() if new else card.task
    wider = replace(card, labels=(*card.labels, *new), task=task)
    splits = {name: aligned(split, dataset.classes, wider) for name, split in dataset.splits.items()}
    return replace(dataset, classes=wider.labels, splits=splits)


def careful(request: Request, data: PreparedData) -> Request:
    """The request, with the settings that the user left open set so that more pictures do no harm."""
    assert request.base and request.base.card
    card, record, dataset = request.base.card, request.base.record, data.dataset
    counts = dataset.task.examples(dataset.train.labels, len(dataset.classes))
    absent, new = (
        [name for name, count in zip(dataset.classes, counts, strict=True) if not count],
        dataset.classes[len(card.labels) :],
    )
    if absent and new:
        raise InputError(
            f"the data adds {some(new)} and lacks {some(absent)}, "
            "which the model could not learn to tell from them; "
            "add pictures of those, or for a new head give the architecture and --weights "
            f"{request.base.file}"
        )
    trained = card.lineage.trained or record.get("data", {}).get("pictures", {}).get("train", 0)
    share = len(dataset.train) / (len(dataset.train) + max(trained - int(data.trained_before.sum()), 0))
    before = record.get("settings", {}).get("recipe", {})
    changes = {name: before[name] for name in INHERITED if before.get(name) is not None} | {
        "probe_first": False
    }
    said = f"Continuing the model of {len(card.labels)} {dataset.task.names_title}" + (
        f", with {some(new)} as well" if new else ""
    )
    if request.recipe.epochs == 0:  # a probe, which is a head from nothing unless the data lacks something
        changes |= {"epochs": 6} if absent or share < MOST else {"probe_first": True}
    if new and share >= MOST:  # the data holds all that the old head knew
        changes |= {"probe_first": True}
    if absent or share < MOST:
        changes |= {"norm": "frozen", "label_smoothing": 0.0, "full_rate_pictures": 0, "calibrate": False}
        changes |= {"pull_back": False} | ({"trained_stages": 0} if absent or new else {})
        changes |= (
            {} if new else {"learning_rate": request.recipe.learning_rate * share, "min_epoch_steps": 4}
        )
        part = "its head alone learns" if absent or new else "it learns more slowly"
        said += (
            f". The data is {share:.0%} of all that it will have seen"
            + (f" and lacks {some(absent)}" if absent else "")
            + f", so {part}"
        )
    changes |= {"norm": "group"} if before.get("norm") == "group" else {}
    say(f"{said}.")
    left_open = {name: value for name, value in changes.items() if name not in request.given}
    return replace(request, recipe=request.recipe.override(**left_open))
