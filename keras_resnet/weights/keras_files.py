"""Keras files, ours and those of keras.applications, read as plain arrays and matched by layer name.

Keras itself matches by order, and so would load v1 weights into v1b without a word.
"""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from keras_resnet.card import Card, stored_card
from keras_resnet.errors import InputError
from keras_resnet.models.layers import HEAD, Stored, WeightMismatch
from keras_resnet.models.norms import EPSILON
from keras_resnet.models.plan import output_width
from keras_resnet.models.recognise import spec_of
from keras_resnet.models.scaling import CAFFE, CENTRED, IMAGENET, Scaling
from keras_resnet.models.spec import Spec
from keras_resnet.models.stamp import Stamp, wiring_of
from keras_resnet.progress import say
from keras_resnet.text import some
from keras_resnet.weights.bundle import FIRST_CONV, Bundle, has_thousand_classes
from keras_resnet.weights.cards import noted_card
from keras_resnet.weights.surroundings import Step, steps_in, surroundings

Named = dict[str, list[Stored]]

_APPLICATIONS_EPSILON = 1.001e-5
_APPLICATIONS_CONV = re.compile(r"conv1_conv|conv(\d)_block(\d+)_(\d)_conv")


class _Contents(NamedTuple):
    layers: Named
    steps: list[Step]
    stamp: Stamp | None
    card: Card | None


def _read(path: Path) -> _Contents:
    source: Path | io.BytesIO = path
    config = card = None
    if not h5py.is_hdf5(path):
        card = stored_card(path)
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))
            source = io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(source, "r") as file:
        legacy = "model_weights" in file or "layer_names" in file.attrs
        found = list(_legacy_layers(file.get("model_weights", file)) if legacy else _layers(file))
        config = json.loads(file.attrs["model_config"]) if "model_config" in file.attrs else config
    if sum(step.name in (FIRST_CONV, "conv1_conv") for step, _ in found) > 1:
        raise WeightMismatch("it holds several ResNets; save the one you want by itself")
    layers: Named = {}
    for (name, *_), values in found:
        # A user's own layers may repeat a name at another level of nesting.
        key = f"{name}'" if layers.get(name) else name
        layers[key] = [Stored(f"{name}[{i}]", value) for i, value in enumerate(values)]
    steps = list(steps_in(config)) if config else []
    if not any(
        step.name in (FIRST_CONV, "conv1_conv") for step in steps
    ):  # a subclass's config has no layers
        steps = [step for step, _ in found]
    stamp = next(filter(None, (Stamp.parse(step.name) for step in steps)), None)
    card = card or noted_card([step.config or {} for step in steps])
    return _Contents({name: tensors for name, tensors in layers.items() if tensors}, steps, stamp, card)


def saved_network(path: Path) -> tuple[Spec, Card | None]:
    """The spec of the network of ours that a file holds, and its model's card."""
    layers, steps, stamp, card = _read(path)
    if not (stamp and FIRST_CONV in layers):
        raise InputError(
            f"{path} holds no keras_resnet network; name the architecture, and give the file as weights"
        )
    shapes = {name: tensors[0].value.shape for name, tensors in layers.items()}
    return spec_of(shapes, stamp.wiring, any(step.name == "stem_pool" for step in steps)), card


def read_keras_file(path: Path, spec: Spec, mean: Any, std: Any) -> Bundle:
    """Read a `.keras`, `.weights.h5` or legacy `.h5` file. The network may be nested in a larger model."""
    layers, steps, stamp, card = _read(path)
    if stamp and FIRST_CONV in layers:
        bundle = _ours(layers, stamp, steps, spec, mean, std)
    elif "conv1_conv" in layers:
        bundle = _applications(layers, spec)
    else:
        raise WeightMismatch("it names the layers of neither a keras_resnet nor a keras.applications ResNet")
    around = surroundings(
        steps, stamp, bundle.layers[HEAD][0].label.partition("[")[0] if bundle.classes else None
    )
    if stamp and around.in_front:
        say(f"In {path}, {some(around.in_front)} changes the picture before the network, and is left behind.")
    bundle = replace(bundle, resize=card.resize if card else bundle.resize)
    same_input = not around.in_front if stamp else _is_caffe(around.in_front, steps)
    if not (around.plain_head and same_input):
        return bundle.without_head()
    return replace(bundle, activation=around.activation, output_stride=around.output_stride, card=card)


def _is_caffe(in_front: list[str], steps: list[Step]) -> bool:
    """Whether these are no more than the operations of `keras.applications.resnet.preprocess_input`."""
    kinds = [step.kind for step in steps if step.name in in_front]
    return kinds in ([], ["getitem"] * 3 + ["stack", "add"], ["getitem", "add"])


def _layers(group: h5py.Group) -> Iterator[tuple[Step, list[np.ndarray]]]:
    for key in group:
        # Links could lead to other files, and the optimizer's state is not the model's.
        if key == "optimizer" or not isinstance(group.get(key, getlink=True), h5py.HardLink):
            continue
        member = group[key]
        if key == "vars" and "name" in member.attrs:
            # In a list of layers, a group is named after its class.
            listed = group.parent.name.endswith("layers") and len(group) == 1
            kind = (
                re.sub(r"_\d+$|_", "", group.name.rpartition("/")[2])
                if listed
                else _kind_by_name(member.attrs["name"])
            )
            yield Step(member.attrs["name"], kind, None), [_array(member[str(i)]) for i in range(len(member))]
        elif isinstance(member, h5py.Group):
            yield from _layers(member)


def _kind_by_name(name: str) -> str:
    """Where a file names no classes, Keras's default names still tell those that matter."""
    return name if name.startswith(("max_pool", "global_max_pooling", "rescaling")) else "identity"


def _legacy_layers(group: h5py.Group) -> Iterator[tuple[Step, list[np.ndarray]]]:
    def names(node: h5py.Group, attribute: str) -> list[str]:
        return [name.decode() if isinstance(name, bytes) else name for name in node.attrs.get(attribute, ())]

    for outer in names(group, "layer_names"):
        # A nested model's weights share one group, each under a path that ends in layer/variable.
        layers: dict[str, list[np.ndarray]] = {outer: []}
        for path in names(group[outer], "weight_names"):
            layers.setdefault([outer, *path.split("/")][-2], []).append(_array(group[outer][path]))
        yield from ((Step(name, _kind_by_name(name), None), values) for name, values in layers.items())


def _array(dataset: h5py.Dataset) -> np.ndarray:
    values = np.asarray(dataset)
    return (values.view("bfloat16") if dataset.attrs.get("dtype") == "bfloat16" else values).astype("float32")


def _head(rest: Named, features: int) -> Named:
    """The classifier, if all that lies outside the body is one dense layer on its pooled features."""
    if len(rest) == 1:
        (tensors,) = rest.values()
        if len(tensors) == 2 and tensors[0].value.shape[:-1] == (features,):
            return {HEAD: tensors}
    return {}


def _ours(layers: Named, stamp: Stamp, steps: list[Step], spec: Spec, mean: Any, std: Any) -> Bundle:
    if stamp.wiring != wiring_of(spec):
        variant, shortcut = stamp.wiring.split("-")
        joins = "residual=False" if shortcut == "plain" else f"shortcut={shortcut!r}"
        raise WeightMismatch(f"it was saved with variant={variant!r}, {joins}; pass those")
    body = {name: tensors for name, tensors in layers.items() if re.match(r"stem_|stage\d+_", name)}
    head = _head({name: layers[name] for name in layers if name not in body}, output_width(spec))
    imagenet = stamp.imagenet_head and HEAD in layers and has_thousand_classes(head)
    if stored := next((step.config for step in steps if Stamp.parse(step.name)), None):
        scaling = Scaling.from_affine(stored["scale"], stored["offset"])
    else:
        scaling = _recognise(stamp, body[FIRST_CONV][0].value.shape[2], mean, std)
    return Bundle(body | head, scaling, stamp.resize, imagenet)


def _recognise(stamp: Stamp, channels: int, mean: Any, std: Any) -> Scaling:
    for usual in (IMAGENET, CENTRED, CAFFE):
        scaling = usual.spread(channels).replace(mean, std)
        if scaling.checksum() == stamp.scaling:
            return scaling
    raise WeightMismatch(
        "it was trained with another mean and std, which it does not hold; pass the same ones"
    )


def _applications(layers: Named, spec: Spec) -> Bundle:
    if any("preact" in name for name in layers):
        raise WeightMismatch("keras.applications' V2 networks stride in other blocks than the paper's v2")
    if wiring_of(spec) != "v1-B":
        raise WeightMismatch("keras.applications' ResNet50, 101 and 152 are variant v1; pass variant='v1'")
    rest, body = dict(layers), {}
    for match in filter(None, map(_APPLICATIONS_CONV.fullmatch, layers)):
        level, block, number = match.groups()
        ours = "stem_{}1"
        if level:
            ours = f"stage{int(level) - 1}_block{block}_" + (
                "shortcut_{}" if number == "0" else "{}" + number
            )
        norm = match[0].removesuffix("conv") + "bn"
        conv, statistics = rest.pop(match[0]), rest.pop(norm, [])
        if (len(conv), len(statistics)) != (2, 4):
            raise WeightMismatch(f"missing tensors in {match[0]} or {norm}")
        (kernel, bias), (gamma, beta, centre, variance) = conv, statistics
        if not level:
            kernel = Stored(kernel.label, kernel.value[:, :, ::-1])  # it expects BGR
        # Our convolutions have no bias and our norms another epsilon; the statistics absorb both.
        centre = Stored(centre.label, centre.value - bias.value)
        variance = Stored(variance.label, variance.value + (_APPLICATIONS_EPSILON - EPSILON))
        body[ours.format("conv")], body[ours.format("norm")] = [kernel], [gamma, beta, centre, variance]
    head = _head(rest, output_width(spec))
    return Bundle(body | head, CAFFE, imagenet_head=has_thousand_classes(head))
