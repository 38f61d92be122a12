"""Pictures to train on, others to choose by (`val`), and others again for the final figure (`test`)."""

from dataclasses import replace

import numpy as np

from keras_resnet.card import Card
from keras_resnet.data import fingerprints
from keras_resnet.data.matching import aligned
from keras_resnet.data.preparation import PreparedData, prepare_data
from keras_resnet.data.splits import Dataset, Split, joined, stratified
from keras_resnet.errors import InputError
from keras_resnet.export.options import FEWEST_PICTURES
from keras_resnet.inference.classifier import Classifier
from keras_resnet.progress import track


def train_val_test(data: Dataset, card: Card, val_share: float, seed: int) -> PreparedData:
    """Under the model's labels. No picture that it trained on, or a copy of one, is in `val` or `test`."""
    # A version 1 model does not remember its `val` pictures, so they must be drawn as they were then.
    found = prepare_data(data, val_share, seed, card, by_looks=card.resize.decoding > 1)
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


def labelled_by(teacher: Classifier, pictures: Split) -> Split:
    outputs = teacher.probabilities(track(iter(pictures.sources), "Labelling", len(pictures)))
    return replace(pictures, labels=teacher.card.task.as_labels(outputs), task=teacher.card.task)
