"""From a name such as "resnet50.tv_in1k" to a spec and a checkpoint."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from keras_resnet.errors import InputError
from keras_resnet.models.family import FAMILY, name_of
from keras_resnet.models.spec import Spec
from keras_resnet.weights.checkpoints import CHECKPOINTS, Checkpoint

_FILE_SUFFIXES = (".keras", ".h5", ".hdf5", ".safetensors", ".onnx", ".tflite", ".pt", ".pth", ".bin")


def is_model_name(name: str) -> bool:
    """Whether this is a known architecture, with or without a tag. `resolve` checks the tag."""
    return name.partition(".")[0] in FAMILY and not is_path(name)


def is_path(weights: Any) -> bool:
    """Whether this is meant as a file, whether or not there is one."""
    if isinstance(weights, str):
        return weights.lower().endswith(_FILE_SUFFIXES) or not re.fullmatch(r"[\w.]+", weights)
    return isinstance(weights, os.PathLike)


def resolve(name: str, weights: Any = "default") -> tuple[Spec, Checkpoint | None]:
    """The named spec, and the checkpoint that `weights` chooses: none for None or a file."""
    spec, weights = parse_name(name, weights)
    return spec, find_checkpoint(spec, weights)


def parse_name(name: str, weights: Any = "default") -> tuple[Spec, Any]:
    """The named spec, and `weights` with the name's tag taken into account."""
    architecture, _, tag = str(name).partition(".")
    if architecture not in FAMILY:
        near = get_close_matches(architecture.lower(), FAMILY, n=3)
        hint = f"did you mean {' or '.join(near)}? " if near else ""
        raise InputError(f"unknown model {name!r}; {hint}`keras-resnet models` lists them all")
    if tag and weights not in ("default", "imagenet", tag):
        raise InputError(f"{name} names its weights, and so does weights={weights!r}; give only one")
    return FAMILY[architecture], tag or weights


def checkpoints_of(spec: Spec) -> list[Checkpoint]:
    name = name_of(spec)
    return [checkpoint for checkpoint in CHECKPOINTS if checkpoint.architecture == name]


def find_checkpoint(spec: Spec, weights: Any) -> Checkpoint | None:
    if weights is None or is_path(weights):
        return None
    if not isinstance(weights, str):
        raise InputError(f"weights={weights!r} must be 'imagenet', a checkpoint's tag, a file or None")
    available = checkpoints_of(spec)
    if weights == "default":
        return available[0] if available else None
    for checkpoint in available:
        if weights in ("imagenet", checkpoint.tag, checkpoint.name):
            return checkpoint
    if Path(weights).exists() and weights != "imagenet":
        return None
    if not available:
        raise InputError(f"weights={weights!r}: {no_checkpoint(spec)}; use that, or weights=None")
    tags = ", ".join(checkpoint.tag for checkpoint in available)
    raise InputError(f"weights={weights!r} is neither a file nor a tag of {name_of(spec)}, which has {tags}")


def nearest_pretrained(spec: Spec) -> str:
    """The architecture with a checkpoint that is most like this one: in depth first, then in kind."""

    def distance(name: str) -> tuple[int, ...]:
        other = FAMILY[name]
        shape = (other.groups != spec.groups) + (other.base_width != spec.base_width)
        return abs(other.depth - spec.depth), shape, other.variant != spec.variant, other.variant != "v1b"

    return min(dict.fromkeys(checkpoint.architecture for checkpoint in CHECKPOINTS), key=distance)


def no_checkpoint(spec: Spec) -> str:
    name = name_of(spec) or f"this form of ResNet-{spec.depth}"
    return f"{name} has no pretrained checkpoint, and the nearest that has one is {nearest_pretrained(spec)}"
