"""Saving a Keras model with its card."""

import zipfile
from typing import Any

from keras_resnet.card import CARD_FILE, Card, checked_labels
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath, atomic
from keras_resnet.inference.guessing import complete_card, ending_of
from keras_resnet.models.input_range import mention_double_scaling
from keras_resnet.weights.cards import attach_card, card_of


def save_model(model: Any, path: StrPath, card: Card | None = None) -> None:
    """Write a `.keras` file with the card, by default the model's own, as one more member of its zip."""
    if not (card := card or card_of(model)):
        raise InputError(
            f"{model.name} has no card yet; give one, as in Card(labels, ResizeRule((224, 224)))"
        )
    if not card.ids:  # which tell ImageNet's two cranes apart
        checked_labels(card.labels)
    if outputs := getattr(model, "outputs", None):
        width, loss = outputs[0].shape[-1], getattr(model, "loss", None)
        card = complete_card(model.name, card, card.resize, width, ending_of(model), loss=loss)
    mention_double_scaling(model)
    attach_card(model, card)
    with atomic(path) as draft:
        model.save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.writestr(CARD_FILE, card.to_json())
