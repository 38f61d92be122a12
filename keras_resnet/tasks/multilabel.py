"""Any number of tags for each picture. Its labels are 0 or 1 for each tag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from keras_resnet.errors import InputError
from keras_resnet.tasks import cells
from keras_resnet.tasks.base import PICTURES, Calibration, Fit, Head, Metric, Targets, Task
from keras_resnet.tasks.confidence import most_likely
from keras_resnet.tasks.single import Prediction, SingleLabel, ranking
from keras_resnet.text import some

PLOTTED = 12
# A threshold that was tuned on this many pictures with the tag moves halfway from 0.5 to their best.
TRUSTED_EXAMPLES = 20


@dataclass(frozen=True)
class TagPrediction(Prediction):
    present: bool


@dataclass(frozen=True)
class MultiLabel(Task):
    thresholds: tuple[float, ...] = ()  # from which each tag is present; 0.5 if there are none

    name = "multilabel"
    activation = "sigmoid"
    metric = Metric("mean_average_precision", "mean average precision", ".3f")
    names_title = "tags"
    points_title = "points of mean average precision"

    @classmethod
    def fits(cls, columns: cells.Columns) -> Fit:
        if len(columns) > 1:
            return "no" if cells.flags(columns) is None else "yes"
        separator, sure = cells.list_separator(*columns.values())
        return "yes" if sure else "maybe" if separator else "no"

    def read(self, columns: cells.Columns) -> Targets:
        if (marks := cells.flags(columns)) is not None:
            return Targets(tuple(columns), np.nan_to_num(marks), ~np.isnan(marks).any(axis=1))
        if len(columns) > 1:
            raise InputError(
                f"tags are columns of 0 and 1, or one column of lists, and {some(columns)} are neither"
            )
        (column,) = columns.values()
        separator = cells.list_separator(column)[0] or ("," if any("," in cell for cell in column) else ";")
        lists = [cells.split_list(cell, separator) for cell in column]
        usual = cells.spellings(chain(*lists))
        places = {name: place for place, name in enumerate(cells.in_order(usual.values()))}
        labels = np.zeros((len(lists), len(places)), np.float32)
        for row, tags in enumerate(lists):
            labels[row, [places[usual[tag]] for tag in tags]] = 1
        return Targets(tuple(places), labels, np.ones(len(lists), bool))  # an empty list is an answer too

    def merged(self, label: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.maximum(label, other)

    def targets(self, labels: np.ndarray, width: int) -> np.ndarray:
        return labels.astype(np.float32)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Each picture's rarest tag, or none."""
        rarity = labels / np.maximum(labels.sum(axis=0), 1)
        return np.where(labels.any(axis=1), rarity.argmax(axis=1), labels.shape[1])

    def examples(self, labels: np.ndarray, width: int) -> np.ndarray:
        return labels.sum(axis=0).astype(int)

    def activate(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits)

    def loss(self, from_logits: bool, smoothing: float) -> tuple[Any, list[Any]]:
        from keras import losses, metrics

        # Smoothing would give every absent tag a floor, above the probability of a rare one.
        plain = metrics.BinaryCrossentropy("plain_loss", from_logits=from_logits)
        return losses.BinaryCrossentropy(from_logits), [plain]

    def fit_linear(self, features: np.ndarray, labels: np.ndarray, weights: np.ndarray, c: float) -> Head:
        from sklearn.linear_model import LogisticRegression

        kernel, bias = np.zeros((features.shape[1], labels.shape[1])), np.where(labels[0], 5.0, -5.0)
        for tag in np.flatnonzero(np.ptp(labels, axis=0)):
            fitted = LogisticRegression(C=c, max_iter=300).fit(
                features, labels[:, tag], sample_weight=weights
            )
            kernel[:, tag], bias[tag] = fitted.coef_[0], fitted.intercept_[0]
        return [kernel, bias]

    def calibration(
        self, labels: np.ndarray, logits: np.ndarray, skew: np.ndarray, smoothing: float
    ) -> Calibration:
        """One temperature, then a shift and a threshold for each tag."""
        signs = 1 - 2 * labels

        def fitted(columns: Any, scale: float | None) -> tuple[float, np.ndarray]:
            def loss(own: float, shift: np.ndarray) -> float:
                changed = (scale or own) * logits[:, columns] + shift.sum()
                return np.logaddexp(0, signs[:, columns] * changed).sum()

            return most_likely(loss, 1.0, int(scale is not None))

        scale, _ = fitted(slice(None), None)
        shift = np.concatenate([fitted(tag, scale)[1] for tag in range(len(skew))])
        return Calibration(self.with_thresholds(labels, sigmoid(scale * logits + shift)), scale, shift)

    def confidence(self, labels: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That every tag of the picture is right."""
        present = self.present(outputs)
        return np.where(present, outputs, 1 - outputs).prod(axis=1), (present == labels).all(axis=1)

    def with_thresholds(self, labels: np.ndarray, outputs: np.ndarray) -> "MultiLabel":
        from sklearn.metrics import precision_recall_curve

        def threshold(truth: np.ndarray, scores: np.ndarray) -> float:
            if not truth.any():
                return 0.5
            precision, recall, cuts = precision_recall_curve(truth, scores)
            best = np.argmax((precision * recall / np.maximum(precision + recall, 1e-9))[:-1])
            between, trust = (
                cuts[max(best - 1, 0) : best + 1].mean(),
                truth.sum() / (truth.sum() + TRUSTED_EXAMPLES),
            )
            return round(float(0.5 + trust * (between - 0.5)), 3)

        return replace(self, thresholds=tuple(map(threshold, labels.T, outputs.T)))

    def present(self, outputs: np.ndarray) -> np.ndarray:
        return outputs >= (self.thresholds or 0.5)

    def as_labels(self, outputs: np.ndarray) -> np.ndarray:
        return self.present(outputs).astype(np.float32)

    def scores(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, float]:
        one_each = (labels.sum(axis=1) == 1).all() and labels.shape[1] > 1  # as from class folders
        return super().scores(labels, outputs) | (
            SingleLabel().scores(labels.argmax(axis=1), outputs) if one_each else {}
        )

    def score(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        """Over the tags that some picture has."""
        return float(np.nanmean(_average_precisions(labels, outputs))) if labels.any() else np.nan

    def losses(self, labels: np.ndarray, outputs: np.ndarray, floor: float = 1e-7) -> np.ndarray:
        return -np.log(np.maximum(np.where(labels, outputs, 1 - outputs), floor)).mean(axis=1)

    def per_name(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, np.ndarray]:
        from sklearn.metrics import precision_score, recall_score

        pairs = list(zip(labels.T, self.present(outputs).T, strict=True))
        precision, recall = (
            np.array([score(*pair, zero_division=np.nan) for pair in pairs])
            for score in (precision_score, recall_score)
        )
        return {
            PICTURES: self.examples(labels, outputs.shape[1]),
            Metric("threshold", "Threshold", ".2f"): np.resize(self.thresholds or 0.5, len(pairs)),
            Metric("precision", "Precision", ".1%"): precision,
            Metric("recall", "Recall", ".1%"): recall,
            Metric("average_precision", "Average precision", ".3f"): _average_precisions(labels, outputs),
        }

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        """Of the tags that either finds. Counting the absent ones too would let any two models agree."""
        ours, theirs = self.present(outputs), self.present(reference)
        if not (found := ours.sum() + theirs.sum()):
            return float(1 - np.abs(outputs - reference).sum() / max((outputs + reference).sum(), 1))
        return float(2 * (ours & theirs).sum() / found)

    def predictions(self, row: np.ndarray, names: Sequence[str], top: int) -> list[TagPrediction]:
        """The `top` likeliest, and any other that is present."""
        present = self.present(row)
        shown = [index for rank, index in enumerate(ranking(row).tolist()) if rank < top or present[index]]
        return [
            TagPrediction(names[index], index, float(row[index]), bool(present[index])) for index in shown
        ]

    def to_lines(self, predictions: list[TagPrediction]) -> list[str]:
        return [
            f"{one.probability:6.1%}  {'yes' if one.present else 'no ':3}  {one.label}" for one in predictions
        ]

    def label_text(self, label: np.ndarray, names: Sequence[str]) -> str:
        return ", ".join(names[tag] for tag in np.flatnonzero(label).tolist()) or "no tags"

    def mistake(self, label: np.ndarray, row: np.ndarray, names: Sequence[str]) -> list[tuple[int, str]]:
        wrong = [tag for tag in ranking(np.abs(row - label)).tolist() if self.present(row)[tag] != label[tag]]
        return [
            (tag, f"{'Missed' if label[tag] else 'Not there'}: {names[tag]} {row[tag]:.1%}")
            for tag in wrong[:2]
        ]

    def plot(self, figure: Any, labels: np.ndarray, outputs: np.ndarray, names: Sequence[str]) -> str:
        from sklearn.metrics import precision_recall_curve

        axes = figure.subplots()
        tags = [tag for tag in ranking(labels.sum(axis=0))[:PLOTTED] if labels[:, tag].any()]
        lines = [
            axes.step(*precision_recall_curve(labels[:, tag], outputs[:, tag])[1::-1], where="post")[0]
            for tag in tags
        ]
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.02))
        axes.legend(lines, [names[tag][:30] for tag in tags], frameon=False, loc="lower left")
        return "Precision against recall"


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _average_precisions(labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    from sklearn.metrics import average_precision_score

    pairs = zip(labels.T, outputs.T, strict=True)
    return np.array([average_precision_score(*pair) if pair[0].any() else np.nan for pair in pairs])
