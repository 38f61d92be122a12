"""Pictures to calibrate on, and other pictures to check on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_resnet.card import Card
from keras_resnet.data.datasets import open_dataset
from keras_resnet.data.examining import examine
from keras_resnet.data.fingerprints import MAYBE_TRAINED, digest, sides
from keras_resnet.data.folders import find_pictures
from keras_resnet.data.images import UnreadablePicture, load_image, unless_unreadable
from keras_resnet.data.matching import aligned
from keras_resnet.data.parallel import ordered_map
from keras_resnet.data.splits import Dataset, Split, joined
from keras_resnet.errors import InputError
from keras_resnet.export.options import FEWEST_PICTURES, Options
from keras_resnet.progress import say


@dataclass(frozen=True, eq=False)
class Pictures:
    calibration: np.ndarray
    check: np.ndarray
    labels: np.ndarray | None  # of the check pictures, in the model's order


def choose_pictures(data: Any, card: Card, options: Options, on_val: bool = False) -> Pictures:
    """`on_val` checks on the pictures that chose the model, which leaves its test pictures untouched."""
    dataset = _open(data, card, options.images)
    if on_val and (parted := _by_lineage(dataset, card, ["val"])):
        say("Checking on the pictures that chose the model; `evaluate` scores it on others.")
        dataset = parted
    elif not dataset.held_out:
        dataset = _by_lineage(dataset, card, ["val", "test", ""]) or dataset
    first = dataset.splits.get("train") or dataset.held_out
    assert first is not None
    held_out = None if dataset.held_out is first else dataset.held_out
    seen: set[str] = set()
    if held_out is not None and len(held_out) >= FEWEST_PICTURES:
        calibration, _ = _load(first, options.calibration_pictures, card, seen)
        check, labels = _load(held_out, options.check_pictures, card, seen)
    else:
        if held_out is not None:
            say(
                f"{len(held_out)} held-out pictures are too few to check on, so training pictures stand in: "
                "the accuracies compare the files, and `evaluate` gives the model's own."
            )
        images, labels = _load(first, options.calibration_pictures + options.check_pictures, card, seen)
        count = min(options.calibration_pictures, len(images) // 2)
        calibration, check, labels = images[:count], images[count:], labels[count:]
    if min(len(calibration), len(check)) < FEWEST_PICTURES:
        raise InputError(
            f"too few pictures for int8: {len(calibration)} to calibrate on and {len(check)} others to check "
            f"on; give at least {FEWEST_PICTURES} different ones for each, and better a hundred"
        )
    return Pictures(
        np.stack(calibration),
        np.stack(check),
        _matched(Split(check, np.array(labels), []), dataset.classes, card),
    )


def _open(data: Any, card: Card, images: Any) -> Dataset:
    if isinstance(data, str | os.PathLike) and Path(data).expanduser().is_dir():
        try:
            return open_dataset(data, card, images=images)
        except InputError:  # not sorted into classes, or not into the model's
            data = find_pictures(data)
    if isinstance(data, list | np.ndarray):
        return Dataset((), {"train": Split.unlabelled(data)})
    return open_dataset(data, card, images=images)


def _by_lineage(dataset: Dataset, card: Card, checking: list[str]) -> Dataset | None:
    """The pictures that the model trained on calibrate, and those of the `checking` sides check."""
    if not (card.lineage or card.held_out):
        return None
    found = examine(whole := joined(list(dataset.splits.values())))
    known = sides(card, found.prints)
    trained, others = (found.rows[np.isin(known, own)] for own in (["train", MAYBE_TRAINED], checking))
    if len(trained) < FEWEST_PICTURES or not len(others):
        return None
    return replace(dataset, splits={"train": whole.take(trained), "test": whole.take(others)})


def _load(split: Split, count: int, card: Card, seen: set[str]) -> tuple[list[np.ndarray], list[Any]]:
    """Up to `count` pictures at random, without copies of any that were `seen`."""

    images, labels, split = [], [], split.sample(len(split), seed=0)
    loaded = ordered_map(lambda source: unless_unreadable(load_image, source, card.resize), split.sources)
    for label, image in zip(split.labels, loaded, strict=True):
        if isinstance(image, UnreadablePicture):
            say(f"Skipped: {image}")
        elif (content := digest(image)) not in seen:
            seen.add(content)
            images.append(image)
            labels.append(label)
            if len(images) == count:
                break
    return images, labels


def _matched(pictures: Split, classes: Sequence[str], card: Card) -> np.ndarray | None:
    if not classes:
        return None
    try:
        return aligned(pictures, classes, card).labels
    except InputError:
        say("The pictures' classes are not the model's, so int8 is judged by agreement with the float model.")
        return None
