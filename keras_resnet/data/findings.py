"""What is worth knowing about a data set before training on it."""

from dataclasses import asdict, dataclass
from typing import Any

from keras_resnet.text import some

FEW = 5  # training pictures of a class


@dataclass(frozen=True)
class Findings:
    """Pictures are given by name. Each list has its surest or worst cases first."""

    task: str
    images: dict[str, int]  # readable pictures, by split
    classes: dict[str, dict[str, int]]  # for each class, tag or number, its pictures by split
    sizes: dict[str, list[int]]  # the smallest, the median and the largest `width` and `height`
    unreadable: dict[str, str]  # the reason, by name
    copies: list[list[str]]  # sets of copies and near-copies
    conflicts: list[list[str]]  # those of them that have several labels
    leaks: list[list[str]]  # and those that lie in several splits
    outliers: list[str]
    likely_wrong: list[dict[str, Any]]  # each with its `file`, its `label` and the one that is `suggested`

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def summary(self) -> list[str]:
        few = [name for name, counts in self.classes.items() if counts.get("train", FEW) < FEW]
        counted = {
            "unreadable files": self.unreadable,
            "sets of copies or near-copies": self.copies,
            "sets of copies with more than one label": self.conflicts,
            "sets of copies that lie in more than one split": self.leaks,
            "pictures that are unlike the others": self.outliers,
            "labels that are worth a look": self.likely_wrong,
        }
        return [
            f"Pictures: {', '.join(f'{count} {split}' for split, count in self.images.items())}.",
            *([f"Under {FEW} training pictures: {some(few)}."] if few else []),
            *(f"{title.capitalize()}: {len(found)}" for title, found in counted.items()),
        ]
