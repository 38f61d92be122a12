"""What travels with a model so that nobody has to guess: its labels and its resize rule."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from keras_resnet.errors import InputError
from keras_resnet.files import StrPath, atomic
from keras_resnet.tasks import SingleLabel, Task

FORMAT_VERSION = 1
CARD_FILE = "keras_resnet.json"
LABELS_FILE = "labels.txt"

Interpolation = Literal["bilinear", "bicubic"]


@dataclass(frozen=True)
class ResizeRule:
    """Scale a picture to cover `size / crop`, keeping its shape, then cut out the central `size`."""

    size: tuple[int, int] = (224, 224)  # height, width
    crop: float = 0.875
    interpolation: Interpolation = "bilinear"


@dataclass(frozen=True)
class Card:
    labels: tuple[str, ...]
    resize: ResizeRule
    ids: tuple[str, ...] = ()  # a second name for each class, such as its WordNet id
    held_out: tuple[str, ...] = ()  # digests of the pictures set aside where the data had no split
    task: Task = field(default_factory=SingleLabel)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Card":
        stored = json.loads(text)
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError("this model was written by a newer keras-resnet; upgrade the package to open it")
        rule = stored["resize"]
        resize = ResizeRule(tuple(rule["size"]), rule["crop"], rule["interpolation"])
        return cls(tuple(stored["labels"]), resize, tuple(stored["ids"]), tuple(stored["held_out"]))


def labels_text(card: Card) -> str:
    """One label a line; a line break inside a name would shift every label after it."""
    return "".join(" ".join(label.splitlines()) + "\n" for label in card.labels)


def save_model(model: Any, path: StrPath, card: Card) -> None:
    """Write a `.keras` file with the card as one more member of its zip, which Keras passes over."""
    with atomic(path) as draft:
        model.save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.writestr(CARD_FILE, card.to_json())


def stored_card(path: StrPath) -> Card | None:
    """The card that `save_model` put in a `.keras` file; None in a file that Keras alone wrote."""
    with zipfile.ZipFile(path) as archive:
        return Card.from_json(archive.read(CARD_FILE)) if CARD_FILE in archive.namelist() else None
