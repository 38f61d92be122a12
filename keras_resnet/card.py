"""What travels with a model so that nobody has to guess: its task, labels, resize rule and lineage."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from numbers import Integral
from typing import Any

import numpy as np

from keras_resnet.detector import Detector
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.lineage import Lineage
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks import TASKS, SingleLabel, Task, get_task
from keras_resnet.text import some

FORMAT_VERSION = 2
CARD_FILE = "keras_resnet.json"
LABELS_FILE = "labels.txt"


@dataclass(frozen=True)
class Card:
    labels: tuple[str, ...]
    resize: ResizeRule
    ids: tuple[str, ...] = ()  # a second name for each class, such as its WordNet id
    held_out: tuple[str, ...] = ()  # version 1's lineage: the digests of the test pictures that we set aside
    task: Task = field(default_factory=SingleLabel)
    logits: bool = False  # whether the model's outputs still need the task's activation
    named: bool = True  # False where the labels are numbers that we made up
    columns: tuple[str, ...] = ()  # the targets of the table that it was trained on
    lineage: Lineage = field(default_factory=Lineage, repr=False)
    detector: Detector | None = field(default=None, repr=False)  # an exported file has it in its graph

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", label_list(self.labels))
        object.__setattr__(self, "task", get_task(self.task))

    def to_json(self) -> str:
        stored = {part.name: getattr(self, part.name) for part in fields(self)}
        stored |= {"resize": asdict(self.resize), "lineage": self.lineage.to_dict()}
        stored["detector"] = self.detector and self.detector.to_dict()
        stored["task"] = {"name": self.task.name, **asdict(self.task)}
        return json.dumps({"format_version": FORMAT_VERSION, **stored})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Card":
        stored = json.loads(text)
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise InputError("this model was written by a newer keras-resnet; upgrade the package to open it")
        if version == 1:
            stored["resize"] = ResizeRule(**stored["resize"], decoding=1)
            return cls(**_tuples(stored))
        if (name := stored["task"].pop("name")) not in TASKS:
            raise InputError(
                f"this model's task, {name!r}, is unknown here; import the module that defines it"
            )
        stored |= {"resize": ResizeRule(**stored["resize"]), "lineage": Lineage.from_dict(stored["lineage"])}
        stored["detector"] = (detector := stored.get("detector")) and Detector.from_dict(detector)
        stored["task"] = TASKS[name](**_tuples(stored["task"]))
        return cls(**_tuples(stored))

    def read(self, outputs: np.ndarray) -> np.ndarray:
        """What the model gives, as a probability or a value for each label."""
        return self.task.per_name_outputs(self.task.activate(outputs) if self.logits else outputs)


def _tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}


def label_list(labels: Any) -> tuple[str, ...]:
    """Names in the order of the outputs, from a sequence, {name: index} or {index: name}."""
    if isinstance(labels, str | bytes | set | frozenset) or not hasattr(labels, "__iter__"):
        raise InputError("labels must be a list with a name for each class, in the order of the outputs")
    if not isinstance(labels, Mapping):
        return tuple(map(str, labels))
    pairs = list(labels.items())
    if all(isinstance(value, Integral) for value in labels.values()):
        pairs = [(value, key) for key, value in pairs]
    by_index = {str(index): str(name) for index, name in pairs}
    if by_index.keys() != set(map(str, range(len(pairs)))):
        raise InputError(f"labels as a dict must pair each name with an index from 0 to {len(pairs) - 1}")
    return tuple(by_index[str(index)] for index in range(len(pairs)))


def checked_labels(labels: Any) -> tuple[str, ...]:
    """The user's labels, each of which must name one output."""
    names = label_list(labels)
    if blank := [index for index, name in enumerate(names) if not name.strip()]:
        raise InputError(f"the labels at {some(blank)}, counting from 0, are empty; name each class")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the labels repeat {some(repeated)}; give each class a name of its own")
    return names


def labels_text(labels: Sequence[str]) -> str:
    """One label a line; a line break inside a name would shift every label after it."""
    return "".join(" ".join(label.splitlines()) + "\n" for label in labels)


def parse_labels(text: str) -> list[str]:
    """A name on each line. Where every line starts with its index, as in `0 cat`, those give the order."""
    lines = [line.strip() for line in text.strip().splitlines()]
    numbered = {
        int(found[1]): found[2] for line in lines if (found := re.fullmatch(r"(\d+)[\s:,]+(.+)", line))
    }
    return [numbered[i] for i in range(len(lines))] if numbered.keys() == set(range(len(lines))) else lines


def stored_card(path: StrPath) -> Card | None:
    """The card that `save_model` put in a `.keras` file; None in a file that Keras alone wrote."""
    with zipfile.ZipFile(path) as archive:
        return Card.from_json(archive.read(CARD_FILE)) if CARD_FILE in archive.namelist() else None
