"""One class for each picture. Its labels are indices into the classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_resnet.errors import InputError
from keras_resnet.tasks import cells
from keras_resnet.tasks.base import PICTURES, Calibration, Fit, Head, Metric, Targets, Task
from keras_resnet.tasks.confidence import most_likely
from keras_resnet.text import some

SHARPENING = 5  # labels smoothed by 0.1 leave logits that want about 1.5 times their size
FEWEST_FOR_EVIDENCE = 20
# Of the skew. A network learns a rare class's few pictures by heart, and then favours the common classes.
USUALLY_GIVEN_BACK = -0.5


@dataclass(frozen=True)
class Prediction:
    label: str
    index: int
    probability: float


@dataclass(frozen=True)
class SingleLabel(Task):
    name = "single"
    activation = "softmax"
    balance = 0.5
    pull_back = True
    late_sharpening = 0.6  # as the last epochs make the network more often right than it was measured to be
    metric = Metric("top1", "top-1", ".1%")
    points_title = "points of top-1"

    @classmethod
    def fits(cls, columns: cells.Columns) -> Fit:
        if len(columns) > 1:
            return "no"
        if (values := cells.numbers(columns)) is not None:
            return "no" if np.nansum(values % 1) else "yes"
        return "no" if cells.list_separator(*columns.values())[1] else "yes"

    def read(self, columns: cells.Columns) -> Targets:
        if len(columns) > 1:
            marks = cells.flags(columns)
            if marks is None or (np.nansum(marks, axis=1) > 1).any():
                raise InputError(
                    f"one class for each picture is one column; choose among {some(columns)} with --target"
                )
            return Targets(tuple(columns), np.nan_to_num(marks).argmax(axis=1), np.nansum(marks, axis=1) == 1)
        (column,) = columns.values()
        usual = cells.spellings(column)
        names = cells.in_order(usual.values())
        places = {name: place for place, name in enumerate(names)}
        labels = np.array([places.get(usual[cell], -1) for cell in column])
        return Targets(names, labels, labels >= 0)

    def examples(self, labels: np.ndarray, width: int) -> np.ndarray:
        return np.bincount(labels, minlength=width)

    def align(
        self,
        labels: np.ndarray,
        names: Sequence[str],
        find: Callable[[Sequence[str]], np.ndarray],
        width: int,
    ) -> np.ndarray:
        used, position = np.unique(labels, return_inverse=True)  # a class without pictures needs no match
        return find([names[index] for index in used])[position]

    def as_labels(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1)

    def check_names(self, names: Sequence[str]) -> None:
        if len(names) < 2:
            raise InputError(f"there is only one class, {some(names)}; add a folder for another class")

    def targets(self, labels: np.ndarray, width: int) -> np.ndarray:
        return (labels[:, None] == np.arange(width)).astype(np.float32)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def activate(self, logits: np.ndarray) -> np.ndarray:
        powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    def loss(self, from_logits: bool, smoothing: float) -> tuple[Any, list[Any]]:
        from keras import losses, metrics

        plain = metrics.CategoricalCrossentropy("plain_loss", from_logits=from_logits)
        loss = losses.CategoricalCrossentropy(from_logits, smoothing)
        return loss, [metrics.CategoricalAccuracy("accuracy"), plain]

    def fit_linear(self, features: np.ndarray, labels: np.ndarray, weights: np.ndarray, c: float) -> Head:
        from sklearn.linear_model import LogisticRegression

        fitted = LogisticRegression(C=c, max_iter=300).fit(features, labels, sample_weight=weights)
        halves = [-0.5, 0.5] if len(fitted.coef_) == 1 else 1  # two classes come as their difference
        return [fitted.coef_.T * halves, fitted.intercept_ * halves]

    def calibration(
        self, labels: np.ndarray, logits: np.ndarray, skew: np.ndarray, smoothing: float
    ) -> Calibration:
        """A temperature, and how much of the skew to give back, or to add to."""
        from scipy.special import log_softmax

        # Platt's targets, so that a few pictures without a mistake do not prove that there are none.
        doubt = 1 / (len(labels) + 2)
        targets = (1 - doubt) * self.targets(labels, len(skew)) + doubt / len(skew)

        def shift(more: np.ndarray) -> np.ndarray:
            return skew * np.clip(USUALLY_GIVEN_BACK + more[0], -1, 1)

        def loss(scale: float, more: np.ndarray) -> float:
            return -(targets * log_softmax(scale * logits + shift(more), axis=1)).sum()

        scale, more = most_likely(loss, 1 + SHARPENING * smoothing, 1)
        return Calibration(self, scale, shift(more))

    def evidence(self, head: Head, logits: np.ndarray) -> tuple[Head, np.ndarray] | None:
        """How far the best logit stands out, past where the second best usually is."""
        if len(logits) < FEWEST_FOR_EVIDENCE:
            return None
        kernel, bias, centred = (x - x.mean(axis=-1, keepdims=True) for x in (*head, logits))
        floor = max(np.median(np.sort(centred)[:, -2]), 0)
        return [kernel, bias - floor], (centred - floor).clip(0).sum(axis=1)

    def confidence(self, labels: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return outputs.max(axis=1), outputs.argmax(axis=1) == labels

    def score(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(labels, outputs.argmax(axis=1)))

    def scores(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, float]:
        top5 = float((ranking(outputs)[:, :5] == labels[:, None]).any(axis=1).mean())
        return super().scores(labels, outputs) | {Metric("top5", "top-5", ".1%"): top5}

    def losses(self, labels: np.ndarray, outputs: np.ndarray, floor: float = 1e-7) -> np.ndarray:
        return -np.log(np.maximum(outputs[np.arange(len(labels)), labels], floor))

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        return self.score(reference.argmax(axis=1), outputs)

    def constant(self, labels: np.ndarray, width: int) -> np.ndarray:
        return self.examples(labels, width) / len(labels)

    def interval(
        self, labels: np.ndarray, outputs: np.ndarray, groups: np.ndarray | None = None
    ) -> tuple[float, float]:
        """Wilson's, which is not empty at 100%, for as many independent pictures as these are worth."""
        from scipy.stats import binomtest

        right = outputs.argmax(axis=1) == labels
        _, group, sizes = np.unique(
            np.arange(len(right)) if groups is None else groups, return_inverse=True, return_counts=True
        )
        between = np.square(np.bincount(group, right - right.mean())).sum()
        effect = between / (len(right) * right.var()) if right.var() else np.square(sizes).sum() / len(right)
        worth = max(round(len(right) / max(effect, 1)), 1)
        low, high = binomtest(round(right.mean() * worth), worth).proportion_ci(method="wilson")
        return min(float(low), float(right.mean())), max(float(high), float(right.mean()))

    def loss_interval(
        self, labels: np.ndarray, outputs: np.ndarray, reference: np.ndarray
    ) -> tuple[float, float]:
        """By Bonett and Price's method, which holds up when only a few answers change."""
        after, before = (one.argmax(axis=1) == labels for one in (outputs, reference))
        count = len(labels) + 2
        lost, gained = ((changed.sum() + 1) / count for changed in (before & ~after, after & ~before))
        error = 1.96 * np.sqrt((lost + gained - (lost - gained) ** 2) / count)
        return float(100 * max(lost - gained - error, -1)), float(100 * min(lost - gained + error, 1))

    def label_text(self, label: int, names: Sequence[str]) -> str:
        return names[label]

    def mistake(self, label: int, row: np.ndarray, names: Sequence[str]) -> list[tuple[int, str]]:
        views = (("Predicted", int(row.argmax())), ("True", label)) if row.argmax() != label else ()
        return [(index, f"{role}: {names[index]} {row[index]:.1%}") for role, index in views]

    def confusions(self, labels: np.ndarray, outputs: np.ndarray) -> list[list[int]]:
        pairs, counts = np.unique(
            np.column_stack([labels, outputs.argmax(axis=1)]), axis=0, return_counts=True
        )
        return np.column_stack([pairs, counts])[np.argsort(-counts, kind="stable")].tolist()

    def predictions(self, row: np.ndarray, names: Sequence[str], top: int) -> list[Prediction]:
        return [Prediction(names[index], index, float(row[index])) for index in ranking(row)[:top].tolist()]

    def per_name(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, np.ndarray]:
        from sklearn.metrics import precision_recall_fscore_support

        *shares, counts = precision_recall_fscore_support(
            labels, outputs.argmax(axis=1), labels=np.arange(outputs.shape[1]), zero_division=np.nan
        )
        columns = [Metric(title.lower(), title, ".1%") for title in ("Precision", "Recall", "F1")]
        return {PICTURES: counts.astype(int), **dict(zip(columns, shares, strict=True))}


def ranking(probabilities: np.ndarray) -> np.ndarray:
    """Indices, best first. Ties, which are common in int8, go to the lower index, as with argmax."""
    return np.argsort(-probabilities, kind="stable")
