"""One or several numbers for each picture, on any scale. Labels and outputs are in the user's units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_resnet.errors import InputError
from keras_resnet.tasks import cells
from keras_resnet.tasks.answers import Values
from keras_resnet.tasks.base import PICTURES, Calibration, Fit, Head, Metric, Targets, Task
from keras_resnet.text import some

STRATA = 5
PLOTTED = 6
HUBER_DELTA = 0.3  # in standard deviations; beyond it the loss is the absolute error that we report
COVERAGE = 0.9
ERROR_SLACK = 3  # keeping 99% of the accuracy allows 3% more error


@dataclass(frozen=True)
class Regression(Task):
    # Training sees each number less its centre, over its spread.
    centres: tuple[float, ...] = (0.0,)
    spreads: tuple[float, ...] = (1.0,)
    margins: tuple[float, ...] = ()  # within which of its prediction each number lies, nine times in ten

    name = "regression"
    activation = None
    metric = Metric("mean_absolute_error", "mean absolute error", ".4g", higher_is_better=False)
    output_name = "values"
    names_title = "numbers"
    points_title = "percent of error"

    @classmethod
    def fits(cls, columns: cells.Columns) -> Fit:
        if (values := cells.numbers(columns)) is None or cells.flags(columns) is not None:
            return "no"
        return "yes" if np.nansum(values % 1) else "maybe"

    def read(self, columns: cells.Columns) -> Targets:
        if (values := cells.numbers(columns)) is None:
            words = {
                cell: name
                for name in columns
                for cell in columns[name]
                if cell and not cells.NUMBER.fullmatch(cell)
            }
            raise InputError(f"regression needs numbers, and {some(set(words.values()))} holds {some(words)}")
        return Targets(tuple(columns), values, np.isfinite(values).all(axis=1))

    def targets(self, labels: np.ndarray, width: int) -> np.ndarray:
        return ((labels - self.centres) / self.spreads).astype(np.float32)

    def as_targets(self, outputs: np.ndarray) -> np.ndarray:
        return self.targets(outputs, outputs.shape[1])

    def labels_of(self, targets: np.ndarray) -> np.ndarray:
        return targets * self.spreads + self.centres

    def strata(self, labels: np.ndarray) -> np.ndarray:
        edges = np.quantile(labels[:, 0], np.arange(1, STRATA) / STRATA)
        return (
            np.searchsorted(edges, labels[:, 0]) if len(labels) >= 4 * STRATA else np.zeros(len(labels), int)
        )

    def examples(self, labels: np.ndarray, width: int) -> np.ndarray:
        return np.full(width, len(labels))

    def align(
        self,
        labels: np.ndarray,
        names: Sequence[str],
        find: Callable[[Sequence[str]], np.ndarray],
        width: int,
    ) -> np.ndarray:
        if len(names) < width:
            raise InputError(
                f"the model gives {width} numbers, and the data has only {some(names)}; give them all"
            )
        return super().align(labels, names, find, width)

    def activate(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def loss(self, from_logits: bool, smoothing: float) -> tuple[Any, list[Any]]:
        from keras import losses, metrics

        return losses.Huber(HUBER_DELTA), [metrics.MeanAbsoluteError("plain_loss")]

    def fit_linear(self, features: np.ndarray, labels: np.ndarray, weights: np.ndarray, c: float) -> Head:
        from sklearn.linear_model import RidgeCV

        # Leave-one-out errors cost a ridge regression nothing, so they choose the penalty in place of `c`.
        fitted = RidgeCV(np.geomspace(0.03, 100, 8)).fit(features, self.targets(labels, labels.shape[1]))
        return [fitted.coef_.reshape(labels.shape[1], -1).T, fitted.intercept_]

    def fitted_to(self, labels: np.ndarray) -> "Regression":
        return Regression(
            tuple(labels.mean(axis=0).tolist()), tuple(x or 1.0 for x in labels.std(axis=0).tolist())
        )

    def calibration(
        self, labels: np.ndarray, logits: np.ndarray, skew: np.ndarray, smoothing: float
    ) -> Calibration:
        """Split conformal intervals. Under nine pictures cannot show one."""
        if (rank := math.ceil(COVERAGE * (len(labels) + 1))) > len(labels):
            return Calibration(replace(self, margins=()))
        errors = np.sort(np.abs(self.labels_of(logits) - labels), axis=0)
        return Calibration(replace(self, margins=tuple(errors[rank - 1].tolist())))

    def honesty(self, labels: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
        if not self.margins:
            return {}
        return {"within_interval": float((np.abs(outputs - labels) <= self.margins).mean())}

    def to_model(self, head: Head) -> Head:
        return [
            (head[0] * self.spreads).astype(np.float32),
            (head[1] * self.spreads + self.centres).astype(np.float32),
        ]

    def to_training(self, head: Head) -> Head:
        return [
            (head[0] / self.spreads).astype(np.float32),
            ((head[1] - self.centres) / self.spreads).astype(np.float32),
        ]

    def score(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        from sklearn.metrics import mean_absolute_error

        return float(mean_absolute_error(labels, outputs))

    def own_scores(self, labels: np.ndarray, outputs: np.ndarray, names: Sequence[str]) -> dict[str, float]:
        errors = np.abs(outputs - labels).mean(axis=0).tolist()
        return dict(zip(names, errors, strict=True)) if len(names) > 1 else {}

    def losses(self, labels: np.ndarray, outputs: np.ndarray, floor: float = 1e-7) -> np.ndarray:
        return (np.abs(outputs - labels) / self.spreads).mean(axis=1)

    def constant(self, labels: np.ndarray, width: int) -> np.ndarray:
        return np.median(labels, axis=0)

    def per_name(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, np.ndarray]:
        from sklearn.metrics import mean_absolute_error, r2_score

        constant = np.broadcast_to(self.constant(labels, 0), labels.shape)
        errors = (mean_absolute_error(labels, one, multioutput="raw_values") for one in (outputs, constant))
        return {
            PICTURES: self.examples(labels, labels.shape[1]),
            self.metric._replace(title="Mean absolute error"): next(errors),
            Metric("constant_error", "That of the median", ".4g"): next(errors),
            Metric("r2", "R²", ".3f"): np.resize(
                r2_score(labels, outputs, multioutput="raw_values"), labels.shape[1]
            ),
        }

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        """R², for the number that agrees least."""
        from sklearn.metrics import r2_score

        return float(r2_score(reference, outputs, multioutput="raw_values").min())

    def points_lost(self, score: float, reference: float) -> float:
        return 100 * (score / max(reference, 1e-30) - 1)

    def worst_allowed(self, reference: float, share: float) -> float:
        return reference * (1 + ERROR_SLACK * (1 - share)) if share else math.inf

    def largest_error(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        sizes = np.abs(reference).max(axis=0)
        # A hundredth of a number's size is as fine a scale as float32 can be held to.
        scale = sizes.max() if self == type(self)() else np.maximum(self.spreads, sizes / 100)
        return float((np.abs(outputs - reference) / np.maximum(scale, 1e-30)).max())

    def distance(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        return float(np.square((outputs - reference) / (reference.std(axis=0) + 1e-30)).sum())

    def predictions(self, row: np.ndarray, names: Sequence[str], top: int) -> dict[str, float]:
        values = Values(zip(names, row.tolist(), strict=True))
        pairs = zip(values.items(), self.margins, strict=False)
        values.intervals = {name: (value - margin, value + margin) for (name, value), margin in pairs}
        return values

    def to_json(self, predictions: dict[str, float]) -> dict[str, Any]:
        intervals = getattr(predictions, "intervals", None)
        return {"values": predictions} | ({"intervals": intervals} if intervals else {})

    def to_lines(self, predictions: dict[str, float]) -> list[str]:
        ends = getattr(predictions, "intervals", {})
        notes = {name: f"  ({COVERAGE:.0%}: {low:.4g} to {high:.4g})" for name, (low, high) in ends.items()}
        return [f"{value:10.6g}  {name}{notes.get(name, '')}" for name, value in predictions.items()]

    def mistake(self, label: np.ndarray, row: np.ndarray, names: Sequence[str]) -> list[tuple[int, str]]:
        worst = np.argsort(-np.abs(row - label) / self.spreads)[:2].tolist()
        return [(index, f"{names[index]}: {row[index]:.4g}, not {label[index]:.4g}") for index in worst]

    def plot(self, figure: Any, labels: np.ndarray, outputs: np.ndarray, names: Sequence[str]) -> str:
        count = min(len(names), PLOTTED)
        for index in range(count):
            axes = figure.add_subplot(math.ceil(count / 2), min(count, 2), index + 1)
            axes.plot(labels[:2000, index], outputs[:2000, index], ".", alpha=0.35)
            axes.axline((labels[0, index],) * 2, slope=1, color="grey", linewidth=1)
            axes.set(title=names[index][:30], xlabel="true", ylabel="predicted")
        return "Predicted against true"
