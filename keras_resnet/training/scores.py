"""Scores for each class, and their spreadsheet form."""

import csv
import io
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np


@dataclass(frozen=True)
class ClassScore:
    index: int
    label: str
    pictures: int
    precision: float | None  # None where the class was never predicted
    recall: float | None  # None where it has no pictures
    f1: float | None


def class_scores(labels: Sequence[str], truth: np.ndarray, predicted: np.ndarray) -> list[ClassScore]:
    counts = (
        np.bincount(indices, minlength=len(labels)).tolist()
        for indices in (truth[truth == predicted], truth, predicted)
    )
    return [
        ClassScore(index, label, has, _share(hits, said), _share(hits, has), _share(2 * hits, has + said))
        for index, (label, hits, has, said) in enumerate(zip(labels, *counts, strict=True))
    ]


def confusions(truth: np.ndarray, predicted: np.ndarray) -> list[list[int]]:
    """The confusion matrix's filled cells as [true, predicted, count], fullest first."""
    pairs, counts = np.unique(np.column_stack([truth, predicted]), axis=0, return_counts=True)
    return np.column_stack([pairs, counts])[np.argsort(-counts, kind="stable")].tolist()


def to_csv(scores: Sequence[ClassScore]) -> str:
    text = io.StringIO()
    text.write("\ufeff")  # without this mark, Excel garbles names outside ASCII
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["index", "class", "pictures", "precision", "recall", "f1"])
    for index, label, pictures, *shares in map(astuple, scores):
        writer.writerow([index, _as_text(label), pictures, *(share and round(share, 4) for share in shares)])
    return text.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, quoted or not; an apostrophe stops it."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
