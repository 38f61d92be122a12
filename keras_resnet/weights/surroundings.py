"""What a saved model does before and after its ResNet. A head is kept only where we can do the same."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from keras_resnet.models.stamp import Stamp

_BODY = re.compile(r"stem_|stage\d+_|conv\d_|pool1_")
# Layers that do nothing at inference, or only change the shape of pooled features.
_IDLE = re.compile(
    r"input(layer)?|identity|flatten|reshape|.*dropout.*|random.*|gaussiannoise|cast|sequential|functional"
)
_ACTIVATIONS = {"softmax": "softmax", "sigmoid": "sigmoid"}


class Step(NamedTuple):
    name: str
    kind: str  # its class, in lower case and without underscores
    config: dict[str, Any] | None  # None in a file of weights alone


class Surroundings(NamedTuple):
    in_front: list[str]  # the layers that change the picture before the network
    plain_head: bool  # whether it is average pooling and one dense layer, with one activation at most
    activation: Any
    output_stride: int | None


def steps_in(config: dict[str, Any]) -> Iterator[Step]:
    """A model's layers in order, with those of each nested model in its place."""
    own = config.get("config", {})
    if "layers" not in own:
        yield Step(own.get("name", ""), config["class_name"].lower(), own)
    for layer in own.get("layers", ()):
        yield from steps_in(layer)


def surroundings(steps: list[Step], stamp: Stamp | None, head: str | None) -> Surroundings:
    """`head` is the name of the one dense layer. Without a config, the steps' order is not known."""
    inside = [place for place, step in enumerate(steps) if _BODY.match(step.name)]
    outside = [(place, step) for place, step in enumerate(steps) if place not in inside and _acts(step)]
    if steps[0].config is None:
        others = [step for _, step in outside if step.name != head and step.name != "features"]
        said = head == "predictions" and (stamp.activation if stamp else "softmax")
        pools = [step.kind for step in others if "pooling" in step.kind]
        plain = pools in (["globalaveragepooling2d"], []) and len(others) == len(pools)
        return Surroundings([], plain, said or None, stamp.output_stride if stamp else None)
    after = [step for place, step in outside if place > inside[0]]
    activations = [found for step in after if (found := _activation(step)) != "linear"]
    kinds = [step.kind for step in after]
    plain = (
        kinds[:2] == ["globalaveragepooling2d", "dense"] and len(activations) <= 1 and None not in activations
    )
    plain = plain and all(kind in (*_ACTIVATIONS, "activation") for kind in kinds[2:])
    body = [steps[place].config or {} for place in inside if "_shortcut" not in steps[place].name]
    stride = 1
    for config in body:
        stride *= (config.get("strides") or [1])[0]
    dilated = (stamp and stamp.output_stride) or any(
        max(config.get("dilation_rate", [1])) > 1 for config in body
    )
    in_front = [step.name for place, step in outside if place < inside[0]]
    return Surroundings(in_front, plain, (*activations, "linear")[0], stride if dilated else None)


def _acts(step: Step) -> bool:
    linear = step.kind == "activation" and step.config is not None and _activation(step) == "linear"
    return not (linear or _IDLE.fullmatch(step.kind))


def _activation(step: Step) -> Any:
    """By name; None for one that only the user's code can run."""
    found = _ACTIVATIONS.get(step.kind) or (step.config or {}).get("activation", "linear")
    return found if isinstance(found, str) else None
