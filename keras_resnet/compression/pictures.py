"""Pictures to train on, others to choose by (`val`), and others again for the final figure (`test`)."""

from dataclasses import replace
from typing import Any

import numpy as np

from keras_resnet.card import Card
from keras_resnet.data import fingerprints
from keras_resnet.data.folders import find_pictures
from keras_resnet.data.images import UnreadablePicture
from keras_resnet.data.matching import aligned
from keras_resnet.data.preparation import PreparedData, prepare_data
from keras_resnet.data.splits import Dataset, Split, joined, stratified
from keras_resnet.errors import InputError
from keras_resnet.export.options import FEWEST_PICTURES
from keras_resnet.inference.classifier import Classifier
from keras_resnet.progress import say, track


def train_val_test(data: Dataset, card: Card, val_share: float, seed: int) -> PreparedData:
    """Under the model's labels. No picture that it trained on, or a copy of one, is in `val` or `test`."""
    found = prepare_data(data, val_share, seed, card)
    splits = {name: aligned(split, data.classes, card) for name, split in found.dataset.splits.items()}
    counts = card.task.examples(splits["train"].labels, len(card.labels))
    if lacking := [label for label, count in zip(card.labels, counts, strict=True) if not count]:
        raise InputError(
            f"the data has no pictures of {len(lacking)} of the model's {len(card.labels)} "
            f"{card.task.names_title}, "
            f"such as {lacking[0]!r}, which the smaller model would forget; add some"
        )
    prints, held = dict(found.prints), [name for name in ("val", "test") if name in splits]
    for name in held:
        rows = np.flatnonzero(~np.isin(prints[name].digests, prints["train"].digests))
        splits[name], prints[name] = splits[name].take(rows), prints[name].take(rows)
    if held and (len(held) == 1 or min(len(splits[name]) for name in held) < FEWEST_PICTURES):
        whole, own = (
            joined([splits[name] for name in held]),
            fingerprints.joined([prints[name] for name in held]),
        )
        marked = stratified(whole.strata, own.digests, 0.5, seed)
        for name, rows in (("val", np.flatnonzero(~marked)), ("test", np.flatnonzero(marked))):
            splits[name], prints[name] = whole.take(rows), own.take(rows)
    sizes = [len(splits.get(name) or ()) for name in ("train", "val", "test")]
    if min(sizes) < FEWEST_PICTURES:
        raise InputError(
            "too few pictures to compress with: {} to train on, "
            "and of those that the model has not trained on, {} to "
            "choose by and {} for the final figure; each needs at least {}, and better hundreds".format(
                *sizes, FEWEST_PICTURES
            )
        )
    return replace(found, dataset=replace(data, classes=card.labels, splits=splits), prints=prints)


def find_unlabelled(folder: Any, card: Card, most: int, seed: int) -> tuple[Split, fingerprints.Fingerprints]:
    """Up to `most` files, without copies of the pictures in the card's lineage, held-out ones above all."""
    if not (files := find_pictures(folder)):
        raise InputError(f"{folder} holds no pictures; give a folder with some, or leave it out")
    chosen = Split.unlabelled(files).sample(most, seed)
    prints = fingerprints.of(chosen)
    first = np.sort(np.unique(prints.digests, return_index=True)[1])
    new = first[fingerprints.sides(card, chosen, prints)[first] == ""]
    if not new.size:
        raise InputError(
            f"{folder} holds only copies of the data's pictures; give other pictures, or leave it out"
        )
    return chosen.take(new), prints.take(new)


def labelled_by(teacher: Classifier, pictures: Split) -> Split:
    """The readable ones, under the teacher's answers."""
    outputs = {}
    for row, result in enumerate(track(teacher.stream(iter(pictures.sources)), "Labelling", len(pictures))):
        if isinstance(result, UnreadablePicture):
            say(f"Left out: {result}")
        else:
            outputs[row] = result
    task, answers = teacher.card.task, np.reshape(list(outputs.values()), (-1, len(teacher.labels)))
    return replace(pictures.take(list(outputs)), labels=task.as_labels(answers), task=task)
