"""What every kind of task must say about its targets, its training, its scores and its predictions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from keras_resnet.errors import check_choice

Head = list[np.ndarray]  # a dense layer's kernel and bias
TASKS: dict[str, type["Task"]] = {}


class Metric(NamedTuple):
    key: str  # in JSON
    title: str
    format: str
    higher_is_better: bool = True

    def show(self, value: float) -> str:
        return format(value, self.format)


@dataclass(frozen=True)
class Task(ABC):
    """A subclass is known by its `name`, and its fields are stored with the model.

    `labels` has a row for each picture, in the task's own form, and `outputs` is pictures × names.
    """

    name: ClassVar[str]
    activation: ClassVar[str | None]
    metric: ClassVar[Metric]
    output_name: ClassVar[str] = "probabilities"

    def __init_subclass__(cls) -> None:
        TASKS[cls.name] = cls

    @abstractmethod
    def targets(self, labels: np.ndarray, width: int) -> np.ndarray:
        """What the loss takes: float32, pictures × `width`."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """A whole number for each picture. Splits and samples keep each number's share."""

    @abstractmethod
    def activate(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def loss(self, from_logits: bool, smoothing: float) -> tuple[Any, list[Any]]:
        """Keras's loss and metrics. The metric `plain_loss`, and `accuracy` if any, choose the epoch."""

    @abstractmethod
    def fit_linear(self, features: np.ndarray, labels: np.ndarray, weights: np.ndarray, c: float) -> Head:
        """A head for centred features of unit length. `c` is the inverse of the penalty."""

    @abstractmethod
    def score(self, labels: np.ndarray, outputs: np.ndarray) -> float: ...

    @abstractmethod
    def losses(self, labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """How wrong the answer for each picture is."""

    @abstractmethod
    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        """How alike two models' answers are; 1 if they are the same."""

    @abstractmethod
    def predictions(self, row: np.ndarray, names: Sequence[str], top: int) -> Any:
        """One picture's outputs, as `Classifier.predict` gives them."""

    @abstractmethod
    def per_name(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, np.ndarray]:
        """Columns of figures, with a row for each name and NaN where there is none. The last ranks them."""

    def scores(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, float]:
        return {self.metric: self.score(labels, outputs)}

    def to_json(self, predictions: Any) -> dict[str, Any]:
        return {"predictions": [asdict(one) for one in predictions]}

    def to_lines(self, predictions: Any) -> list[str]:
        return [f"{one.probability:6.1%}  {one.label}" for one in predictions]

    def distance(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        """A smooth measure of disagreement: Hellinger's, which is finite where a probability is zero."""
        return float(np.square(np.sqrt(outputs) - np.sqrt(reference)).sum())


def get_task(task: "str | Task") -> Task:
    if isinstance(task, Task):
        return task
    check_choice("task", task, TASKS)
    return TASKS[task]()
