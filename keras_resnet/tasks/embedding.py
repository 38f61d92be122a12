"""A vector of features for each picture, in which alike pictures point the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_resnet.tasks.base import Fit, Targets
from keras_resnet.tasks.cells import Columns
from keras_resnet.tasks.regression import Regression


@dataclass(frozen=True)
class Embedding(Regression):
    """Numbers without names, whose direction is what counts."""

    name = "embedding"
    output_name = "features"
    trainable = False

    @classmethod
    def fits(cls, columns: Columns) -> Fit:
        return "no"

    def read(self, columns: Columns) -> Targets:
        count = len(next(iter(columns.values())))
        return Targets((), np.zeros((count, 0)), np.ones(count, bool))

    def name_count(self, width: int) -> int:
        return 0

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(len(labels), int)

    def merged(self, label: Any, other: Any) -> Any:
        return label

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        """The mean cosine."""
        from sklearn.preprocessing import normalize

        return float((normalize(outputs) * normalize(reference)).sum(axis=1).mean())

    def distance(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        return 1 - self.agreement(outputs, reference)

    def predictions(self, row: np.ndarray, names: Sequence[str], top: int) -> Any:
        return row.tolist()

    def to_json(self, predictions: Any) -> dict[str, Any]:
        return {"embedding": predictions}

    def to_lines(self, predictions: Any) -> list[str]:
        return [f"an embedding of {len(predictions)} numbers, which `keras-resnet embed` saves"]
