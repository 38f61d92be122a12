"""Pictures to train on, others to choose by (`val`), and others again for the final figure (`test`)."""

from dataclasses import replace
from typing import Any

import numpy as np

from keras_resnet.card import Card
from keras_resnet.data.datasets import Data, open_dataset
from keras_resnet.data.folders import find_pictures
from keras_resnet.data.images import UnreadablePicture
from keras_resnet.data.matching import match_classes
from keras_resnet.data.parallel import ordered_map
from keras_resnet.data.preparation import PreparedData, prepare_data
from keras_resnet.data.splits import Dataset, Split, digest, stratified
from keras_resnet.errors import InputError
from keras_resnet.export.options import FEWEST_PICTURES
from keras_resnet.inference.classifier import Classifier
from keras_resnet.progress import say, track


def train_val_test(data: Data, card: Card, val_share: float, seed: int) -> PreparedData:
    """Under the model's labels. With its run's share and seed, `val` is again the one that it never saw."""
    found = prepare_data(open_dataset(data, card), val_share, seed)
    in_model = match_classes(found.dataset.classes, card)
    if lacking := [label for index, label in enumerate(card.labels) if index not in in_model]:
        raise InputError(
            f"the data has no pictures of {len(lacking)} of the model's {len(card.labels)} classes, such as "
            f"{lacking[0]!r}, which the smaller model would forget; "
            "train a model on these classes, and compress that"
        )
    splits = {
        name: replace(split, labels=in_model[split.labels]) for name, split in found.dataset.splits.items()
    }
    if len(splits) == 2:
        held_out = splits.pop("val", None) or splits.pop("test")
        marked = stratified(held_out.strata, np.array(_digests(held_out.sources)), 0.5, seed)
        splits |= {
            "val": held_out.take(np.flatnonzero(~marked)),
            "test": held_out.take(np.flatnonzero(marked)),
        }
    counts = [len(splits.get(name) or ()) for name in ("train", "val", "test")]
    if min(counts) < FEWEST_PICTURES:
        raise InputError(
            "too few pictures to compress with: {} to train on, {} to choose by and {} for the final figure; "
            "each needs at least {}, and better hundreds".format(*counts, FEWEST_PICTURES)
        )
    return replace(found, dataset=Dataset(card.labels, splits))


def find_unlabelled(folder: Any, dataset: Dataset, most: int, seed: int) -> dict[str, Any]:
    """Up to `most` files by their digests, without copies of the data's pictures, held-out ones above all."""
    if not (files := find_pictures(folder)):
        raise InputError(f"{folder} holds no pictures; give a folder with some, or leave it out")
    chosen = Split.unlabelled(files).sample(most, seed).sources
    known = {one for split in dataset.splits.values() for one in _digests(split.sources)}
    if new := {one: file for one, file in zip(_digests(chosen), chosen, strict=True) if one not in known}:
        return new
    raise InputError(
        f"{folder} holds only copies of the data's pictures; give other pictures, or leave it out"
    )


def with_unlabelled(train: Split, files: list[Any], teacher: Classifier) -> Split:
    """`train`, and the readable files under the teacher's labels."""
    sources, labels = list(train.sources), train.labels.tolist()
    for file, result in zip(files, track(teacher.stream(files), "Labelling", len(files)), strict=True):
        if isinstance(result, UnreadablePicture):
            say(f"Left out: {result}")
        else:
            sources.append(file)
            labels.append(int(result.argmax()))
    return Split(sources, np.array(labels), [*train.names, *map(str, sources[len(train) :])])


def _digests(sources: Any) -> list[str]:
    return list(ordered_map(digest, sources))
