"""Working with a built model by its layer names: feature levels and freezing."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import keras

from keras_resnet.errors import InputError, check_choice
from keras_resnet.models.network import apply_pooling, as_float32
from keras_resnet.models.stamp import Stamp


class Level(NamedTuple):
    stride: int
    width: int
    layer: str  # the layer whose output it is


def all_layers(model: keras.Model) -> Iterator[keras.Layer]:
    """The model's layers, with those of each nested model in its place."""
    for layer in model.layers:
        yield from all_layers(layer) if isinstance(layer, keras.Model) else [layer]


def bodies(model: keras.Model) -> Iterator[tuple[keras.Model, Stamp]]:
    """Each model, this one or one nested in it, that directly holds one of our networks."""
    for layer in getattr(model, "layers", ()):
        if stamp := Stamp.parse(layer.name):
            yield model, stamp
        yield from bodies(layer)


def _body(model: keras.Model) -> keras.Model:
    found = {id(body): body for body, _ in bodies(model)}
    if len(found) != 1:
        raise InputError(f"model holds {len(found)} keras_resnet networks; pass a model that holds one")
    return found.popitem()[1]


def _staged(body: keras.Model) -> Iterator[tuple[int, keras.Layer]]:
    """The body's layers with their stage; the stem is stage 0."""
    for layer in body.layers:
        if match := re.match(r"stem_|stage(\d+)_", layer.name):
            yield int(match[1] or 0), layer


def feature_levels(model: keras.Model) -> dict[str, Level]:
    """The stride and width of C1 (the stem, before its pool), C2 (the first stage) and so on."""
    levels, stride = {}, 1
    for stage, layer in _staged(_body(model)):
        if "_shortcut" not in layer.name:
            stride *= getattr(layer, "strides", (1,))[0]
        if not layer.name.startswith("stem_pool"):
            levels[f"C{stage + 1}"] = Level(stride, layer.output.shape[-1], layer.name)
    return levels


def last_map(model: keras.Model) -> keras.KerasTensor:
    """The features that a classifier pools."""
    return model.get_layer("avg_pool").input


def feature_extractor(model: keras.Model, levels: Sequence[str] | None = None) -> keras.Model:
    """A model that shares this one's layers and returns a dict of float32 maps, by default every level."""
    body, known = _body(model), feature_levels(model)
    wanted = list(known) if levels is None else [levels] if isinstance(levels, str) else list(levels)
    if not wanted:
        raise InputError(f"levels is empty; choose from {', '.join(known)}")
    for level in wanted:
        check_choice("levels", level, known)
    outputs = {level: as_float32(body.get_layer(known[level].layer).output, level) for level in wanted}
    return keras.Model(body.input, outputs, name=body.name)


def freeze(model: keras.Model, up_to: int | str | None = None) -> None:
    """Freeze the weights and norm statistics of the stem and the stages up to `up_to`, by default all.

    `up_to` is a stage (0 is the stem alone) or a level such as "C3". Later layers are left as they are.
    Compile the model afterwards.
    """
    staged = list(_staged(_body(model)))
    stages = range(staged[-1][0] + 1)
    known: dict[int | str | None, int] = {stage: stage for stage in stages}
    known |= {f"C{stage + 1}": stage for stage in stages}
    known[None] = stages[-1]
    check_choice("up_to", up_to, known)
    for stage, layer in staged:
        if stage <= known[up_to]:
            layer.trainable = False


def embedding_model(model: keras.Model) -> keras.Model:
    """A model that shares this one's layers and gives what its head reads; of a backbone, the pooled map."""
    if len(getattr(model, "outputs", None) or ()) == 1 and len(model.outputs[0].shape) == 4:
        return keras.Model(model.inputs[0], apply_pooling(model.outputs[0], "avg"), name=model.name)
    heads = [layer for layer in all_layers(model) if isinstance(layer, keras.layers.Dense)]
    if not heads:
        return model
    try:
        return keras.Model(model.inputs[0], heads[-1].input, name=model.name)
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(
            f"the head of {model.name} is inside another model; build one that ends before it"
        ) from error
