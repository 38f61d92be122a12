"""The labels and resize rule of a Keras model that holds one of our networks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras

from keras_resnet.card import Card, ResizeRule
from keras_resnet.models.backbone import bodies
from keras_resnet.models.layers import HEAD
from keras_resnet.weights.imagenet import imagenet_card

_KEEP_CLASSES = (keras.layers.Softmax, keras.layers.Activation, keras.layers.Identity)


def resize_rule_of(model: keras.Model) -> ResizeRule | None:
    """The rule that the weights were scored with, at the model's input size. None for a foreign model."""
    for _, stamp in bodies(model):
        inputs = getattr(model, "inputs", None)  # a subclassed model has none
        size = tuple(inputs[0].shape[1:-1]) if inputs else ()
        fixed = len(size) == 2 and None not in size
        return replace(stamp.resize, size=(size[0], size[1])) if fixed else stamp.resize
    return None


def card_of(model: keras.Model) -> Card | None:
    """ImageNet's card if the model's output is a pretrained ImageNet head; otherwise None."""
    last = next((step for step in final_layers(model) if not isinstance(step, _KEEP_CLASSES)), None)
    rule = resize_rule_of(model)
    if rule is None or last is None or last.name != HEAD or getattr(last, "units", None) != 1000:
        return None
    ours = any(stamp.imagenet_head and last in body.layers for body, stamp in bodies(model))
    return imagenet_card(rule) if ours else None


def final_layers(model: keras.Model) -> Iterator[Any]:
    """The steps that lead to a single output, last first. One may be a bare `keras.ops` call."""
    if len(getattr(model, "outputs", None) or ()) == 1:
        for step in reversed(getattr(model, "operations", model.layers)):
            yield from final_layers(step) if isinstance(step, keras.Model) and step.built else [step]
