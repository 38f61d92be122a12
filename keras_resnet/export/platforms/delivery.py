"""What a platform is given, and what it gives back."""

from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from keras_resnet.card import Card


@dataclass(frozen=True)
class Checked:
    """A file that has passed the usual checks, and is not yet in its place."""

    path: Path
    name: str  # the one that it will have
    card: Card
    images: np.ndarray | None  # that it was checked on, if it is in int8


@dataclass(frozen=True)
class Delivery:
    checked: str  # how, in a sentence or two
    usage: str
    files: dict[str, bytes] = field(default_factory=dict)  # to put beside the model
    figures: dict[str, Any] = field(default_factory=dict)


def runner_files(*paths: str) -> dict[str, bytes]:
    """Files of the project's `export` folder, which is installed as this subpackage, by their last names."""
    folder = resources.files("keras_resnet.runners")
    return {PurePosixPath(path).name: folder.joinpath(path).read_bytes() for path in paths}
