"""One class for each picture. Its labels are indices into the classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_resnet.tasks.base import Head, Metric, Task


@dataclass(frozen=True)
class Prediction:
    label: str
    index: int
    probability: float


@dataclass(frozen=True)
class SingleLabel(Task):
    name = "single"
    activation = "softmax"
    metric = Metric("top1", "top-1", ".1%")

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

    def score(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(labels, outputs.argmax(axis=1)))

    def scores(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, float]:
        top5 = float((ranking(outputs)[:, :5] == labels[:, None]).any(axis=1).mean())
        return super().scores(labels, outputs) | {Metric("top5", "top-5", ".1%"): top5}

    def losses(self, labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(outputs[np.arange(len(labels)), labels], 1e-30))

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        return self.score(reference.argmax(axis=1), outputs)

    def predictions(self, row: np.ndarray, names: Sequence[str], top: int) -> list[Prediction]:
        return [Prediction(names[index], index, float(row[index])) for index in ranking(row)[:top].tolist()]

    def per_name(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, np.ndarray]:
        from sklearn.metrics import precision_recall_fscore_support

        *shares, counts = precision_recall_fscore_support(
            labels, outputs.argmax(axis=1), labels=np.arange(outputs.shape[1]), zero_division=np.nan
        )
        columns = [Metric(title.lower(), title, ".1%") for title in ("Precision", "Recall", "F1")]
        return {Metric("pictures", "Pictures", ".0f"): counts, **dict(zip(columns, shares, strict=True))}


def ranking(probabilities: np.ndarray) -> np.ndarray:
    """Indices, best first. Ties, which are common in int8, go to the lower index, as with argmax."""
    return np.argsort(-probabilities, kind="stable")
