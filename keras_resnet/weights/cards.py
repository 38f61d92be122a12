"""A Keras model's card, kept with the model in memory and through stock Keras's `save` and `load_model`.

A stock layer has no field for notes. But our first convolution has no bias, so its bias initializer is saved
and never run, and that holds the card. The head's initializer has the card's checksum as its seed, so a new
head on the same body does not inherit the labels.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import keras

from keras_resnet.card import Card
from keras_resnet.models.backbone import bodies
from keras_resnet.models.layers import HEAD
from keras_resnet.models.stamp import Stamp
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.weights.bundle import FIRST_CONV
from keras_resnet.weights.imagenet import imagenet_card

_KEEP_CLASSES = (keras.layers.Softmax, keras.layers.Activation, keras.layers.Identity)
_IN_MEMORY: WeakKeyDictionary[keras.Model, tuple[Card, Any]] = WeakKeyDictionary()  # with the layer it is for


def resize_rule_of(model: keras.Model) -> ResizeRule | None:
    """The rule that the weights were scored with, at the model's input size. None for a foreign model."""
    return next((_at_input_size(stamp.resize, model) for _, stamp in bodies(model)), None)


def _at_input_size(rule: ResizeRule, model: keras.Model) -> ResizeRule:
    inputs = getattr(model, "inputs", None)  # a subclassed model has none
    size = tuple(inputs[0].shape[1:-1]) if inputs else ()
    return replace(rule, size=(size[0], size[1])) if len(size) == 2 and None not in size else rule


def attach_card(model: keras.Model, card: Card) -> None:
    head = _head(model)
    _IN_MEMORY[model] = card, head
    for body, stamp in list(bodies(model))[:1]:
        first = next(layer for layer in body.layers if Stamp.parse(layer.name))
        first.name = replace(stamp, resize=card.resize).layer_name
        if isinstance(head, keras.layers.Dense):
            body.get_layer(FIRST_CONV).bias_initializer = keras.initializers.Constant(text := card.to_json())
            head.kernel_initializer = keras.initializers.GlorotUniform(seed=_checksum(text))


def card_of(model: keras.Model) -> Card | None:
    """The card that was attached to the model's head, or ImageNet's for a pretrained head."""
    head, (card, described) = _head(model), _IN_MEMORY.get(model, (None, None))
    if card and described is head:
        return card
    if not isinstance(head, keras.layers.Dense):
        return None
    for body, stamp in bodies(model):
        if card := noted_card([body.get_layer(FIRST_CONV).get_config(), head.get_config()]):
            return replace(card, resize=_at_input_size(card.resize, model))
        if stamp.imagenet_head and head in body.layers and (head.name, head.units) == (HEAD, 1000):
            return imagenet_card(_at_input_size(stamp.resize, model))
    return None


def noted_card(configs: Sequence[dict[str, Any]]) -> Card | None:
    """The card in these layers' configs, if the last dense layer among them is the head that it describes."""
    notes = [
        _initializer(config, "bias").get("value") for config in configs if config.get("name") == FIRST_CONV
    ]
    seeds = [_initializer(config, "kernel").get("seed") for config in configs if "units" in config]
    fits = notes and seeds and isinstance(notes[0], str) and _checksum(notes[0]) == seeds[-1]
    return Card.from_json(notes[0]) if fits else None  # type: ignore[arg-type]


def _initializer(config: dict[str, Any], weight: str) -> dict[str, Any]:
    stored = config.get(f"{weight}_initializer")
    return stored["config"] if isinstance(stored, dict) and isinstance(stored.get("config"), dict) else {}


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode()) >> 1


def _head(model: keras.Model) -> Any:
    """The step that decides what the output's columns mean."""
    return next((step for step in final_layers(model) if not isinstance(step, _KEEP_CLASSES)), None)


def final_layers(model: keras.Model) -> Iterator[Any]:
    """The steps that lead to a single output, last first. One may be a bare `keras.ops` call."""
    if len(getattr(model, "outputs", None) or ()) == 1:
        for step in reversed(getattr(model, "operations", model.layers)):
            yield from final_layers(step) if getattr(step, "outputs", None) else [step]
