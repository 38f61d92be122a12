"""What every kind of task must say about its targets, its training, its scores and its predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from keras_resnet.errors import InputError, check_choice
from keras_resnet.tasks.cells import Columns
from keras_resnet.tasks.confidence import calibration_error, error_by_chance
from keras_resnet.text import some

Head = list[np.ndarray]  # a dense layer's kernel and bias
Fit = Literal["no", "maybe", "yes"]
TASKS: dict[str, type["Task"]] = {}
_RESAMPLES = 60


class Metric(NamedTuple):
    key: str  # in JSON
    title: str
    format: str
    higher_is_better: bool = True

    def show(self, value: float) -> str:
        return "–" if np.isnan(value) else format(value, self.format)

    def gain(self, value: float, reference: float) -> float:
        return value - reference if self.higher_is_better else reference - value


class Targets(NamedTuple):
    names: tuple[str, ...]
    labels: np.ndarray
    given: np.ndarray  # whether each row has its target


class Calibration(NamedTuple):
    """The task, and what to multiply the logits by and then add to them."""

    task: "Task"
    scale: float = 1.0
    shift: np.ndarray | float = 0.0


PICTURES = Metric("pictures", "Pictures", ".0f")


@dataclass(frozen=True)
class Task(ABC):
    """A subclass is known by its `name`, and its fields are stored with the model.

    `labels` has a row for each picture, in the task's own form, and `outputs` is pictures × names.
    """

    name: ClassVar[str]
    activation: ClassVar[str | None]  # Keras's name for `activate`
    metric: ClassVar[Metric]
    output_name: ClassVar[str] = "probabilities"
    balance: ClassVar[float] = 0.0  # how far training evens out the strata, unless the recipe says
    pull_back: ClassVar[bool] = False  # whether fine-tuning tries going back toward its start, likewise
    late_sharpening: ClassVar[float] = (
        0.0  # of the logits, for each share of a run that follows their measuring
    )
    trainable: ClassVar[bool] = True  # whether `train` makes such models
    names_title: ClassVar[str] = "classes"
    points_title: ClassVar[str]  # what `points_lost` counts

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            TASKS[cls.name] = cls

    # Targets

    @classmethod
    def fits(cls, columns: Columns) -> Fit:
        """Whether a table with these target columns means this task, when the user names none."""
        return "no"

    @abstractmethod
    def read(self, columns: Columns) -> Targets: ...

    @abstractmethod
    def targets(self, labels: np.ndarray, width: int) -> np.ndarray:
        """What the loss takes: float32, pictures × `width`."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """A whole number for each picture. Splits and samples keep each number's share."""

    @abstractmethod
    def examples(self, labels: np.ndarray, width: int) -> np.ndarray:
        """How many pictures there are to learn each name from."""

    def align(
        self,
        labels: np.ndarray,
        names: Sequence[str],
        find: Callable[[Sequence[str]], np.ndarray],
        width: int,
    ) -> np.ndarray:
        """The labels under a model's `width` names, among which `find` gives the place of some of `names`."""
        aligned = np.zeros((len(labels), width), labels.dtype)
        aligned[:, find(names)] = labels
        return aligned

    def merged(self, label: Any, other: Any) -> Any:
        """The label of a picture that a table lists twice; None if the two cannot both hold."""
        return label if np.array_equal(label, other) else None

    def name_count(self, width: int) -> int:
        """How many names a model with so many outputs has."""
        return width

    def as_labels(self, outputs: np.ndarray) -> np.ndarray:
        """A model's answers, as labels to train another on."""
        return outputs

    def as_targets(self, outputs: np.ndarray) -> np.ndarray:
        """A model's answers, with all their doubt, as the loss takes them."""
        return outputs

    def labels_of(self, targets: np.ndarray) -> np.ndarray:
        """The labels that are nearest to these targets."""
        return self.as_labels(targets)

    def check_names(self, names: Sequence[str]) -> None:  # noqa: B027
        """Refuse names that no model of this kind can be trained on."""

    # Training

    @abstractmethod
    def activate(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def loss(self, from_logits: bool, smoothing: float) -> tuple[Any, list[Any]]:
        """Keras's loss and metrics. The metric `plain_loss`, and `accuracy` if any, choose the epoch."""

    @abstractmethod
    def fit_linear(self, features: np.ndarray, labels: np.ndarray, weights: np.ndarray, c: float) -> Head:
        """A head, for `targets`, on centred features of unit length. `c` is the inverse of the penalty."""

    def fitted_to(self, labels: np.ndarray) -> "Task":
        """With what it must know of the training labels."""
        return self

    def calibration(
        self, labels: np.ndarray, logits: np.ndarray, skew: np.ndarray, smoothing: float
    ) -> Calibration:
        """From a network's `logits` for pictures that it has not trained on, which may be few or none.

        `skew` is what balanced sampling took from each logit, and `smoothing` that of the labels.
        """
        return Calibration(self)

    def evidence(self, head: Head, logits: np.ndarray) -> tuple[Head, np.ndarray] | None:
        """A layer whose ReLUs sum to more for a picture that the head recognises, and their held-out sums."""
        return None

    def to_model(self, head: Head) -> Head:
        """A head that was trained on `targets`, as the saved model holds it."""
        return head

    def to_training(self, head: Head) -> Head:
        return head

    # Scores

    @abstractmethod
    def score(self, labels: np.ndarray, outputs: np.ndarray) -> float: ...

    @abstractmethod
    def losses(self, labels: np.ndarray, outputs: np.ndarray, floor: float = 1e-7) -> np.ndarray:
        """How wrong the answer for each picture is. A probability under `floor` counts as that."""

    @abstractmethod
    def per_name(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, np.ndarray]:
        """Columns of figures, with a row for each name and NaN where there is none. The last ranks them."""

    @abstractmethod
    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        """How alike two models' answers are; 1 if they are the same."""

    def scores(self, labels: np.ndarray, outputs: np.ndarray) -> dict[Metric, float]:
        return {self.metric: self.score(labels, outputs)}

    def own_scores(self, labels: np.ndarray, outputs: np.ndarray, names: Sequence[str]) -> dict[str, float]:
        """Each name's score, where their mean says too little."""
        return {}

    def confidence(self, labels: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """For each picture, the model's own chance that its answer is right, and whether it is."""
        return None

    def honesty(self, labels: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
        """How well the model knows its own errors."""
        if not (said := self.confidence(labels, outputs)):
            return {}
        return {"error": calibration_error(*said), "by_chance": error_by_chance(said[0])}

    def constant(self, labels: np.ndarray, width: int) -> np.ndarray:
        """The best outputs for one who never looks at the picture."""
        return self.targets(labels, width).mean(axis=0)

    def interval(
        self, labels: np.ndarray, outputs: np.ndarray, groups: np.ndarray | None = None
    ) -> tuple[float, float]:
        """The score's 95% confidence interval. The pictures of one group count as one draw."""
        low, high = bootstrap(lambda rows: self.score(labels[rows], outputs[rows]), len(labels), groups)
        return max(low, 0.0), min(high, 1.0) if self.metric.higher_is_better else high

    def points_lost(self, score: float, reference: float) -> float:
        return 100 * (reference - score)

    def loss_interval(
        self, labels: np.ndarray, outputs: np.ndarray, reference: np.ndarray
    ) -> tuple[float, float]:
        """The 95% interval of `points_lost` between two models on the same pictures."""

        def lost(rows: np.ndarray) -> float:
            return self.points_lost(*(self.score(labels[rows], one[rows]) for one in (outputs, reference)))

        return bootstrap(lost, len(labels))

    def worst_allowed(self, reference: float, share: float) -> float:
        """The score of a file that keeps this share of a model's accuracy."""
        return share * reference

    def largest_error(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        """Between two copies of one model, on a scale where 1 is all the difference in the world."""
        return float(np.abs(outputs - reference).max())

    def distance(self, outputs: np.ndarray, reference: np.ndarray) -> float:
        """A smooth measure of disagreement: Hellinger's, which is finite where a probability is zero."""
        return float(np.square(np.sqrt(outputs) - np.sqrt(reference)).sum())

    # Showing

    def per_name_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """A model's outputs, with a column for each name."""
        return outputs

    @abstractmethod
    def predictions(self, row: np.ndarray, names: Sequence[str], top: int) -> Any:
        """One picture's outputs, as `Classifier.predict` gives them."""

    def label_text(self, label: Any, names: Sequence[str]) -> str:
        return ", ".join(f"{name} {value:.4g}" for name, value in zip(names, label, strict=True))

    def to_json(self, predictions: Any) -> dict[str, Any]:
        return {"predictions": [asdict(one) for one in predictions]}

    def to_lines(self, predictions: Any) -> list[str]:
        return [f"{one.probability:6.1%}  {one.label}" for one in predictions]

    @abstractmethod
    def mistake(self, label: Any, row: np.ndarray, names: Sequence[str]) -> list[tuple[int, str]]:
        """For a wrong answer, the outputs worth a look, each with a caption. Empty for a right one."""

    def confusions(self, labels: np.ndarray, outputs: np.ndarray) -> list[list[int]]:
        """The filled cells of a confusion matrix, if it has one, as [true, predicted, count]."""
        return []

    def plot(self, figure: Any, labels: np.ndarray, outputs: np.ndarray, names: Sequence[str]) -> str | None:
        """Draw on a Matplotlib figure, and return the drawing's title; None if there is nothing to draw."""
        return None


def bootstrap(
    statistic: Callable[[np.ndarray], float], count: int, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """A 95% interval from the standard error of a statistic of some of `count` rows."""
    random = np.random.default_rng(0)
    _, first, group = np.unique(np.arange(count) if groups is None else groups, True, True)
    kinds, group = np.unique(first[group], return_inverse=True)  # so that their numbering does not matter
    draws = (
        np.bincount(random.integers(0, len(kinds), len(kinds)), minlength=len(kinds))
        for _ in range(_RESAMPLES)
    )
    error = np.nanstd([statistic(np.repeat(np.arange(count), times[group])) for times in draws])
    whole = statistic(np.arange(count))
    return float(whole - 1.96 * error), float(whole + 1.96 * error)


def get_task(task: "str | Task") -> Task:
    if isinstance(task, Task):
        return task
    check_choice("task", task, TASKS)
    return TASKS[task]()


def task_for(columns: Columns) -> Task:
    """The one task that these target columns can mean."""
    fits = {name: fit for name, task in TASKS.items() if (fit := task.fits(columns)) != "no"}
    if list(fits.values()) == ["yes"]:
        return TASKS[next(iter(fits))]()
    if not fits:
        raise InputError(
            f"the columns {some(columns)} are not targets of one kind; choose some with --target"
        )
    choices = " or ".join(f"--task {name}" for name in sorted(fits))
    kinds = "names or lists of tags" if "multilabel" in fits else "classes or amounts"
    fix = f"say which with {choices}" + (", or choose one column with --target" if len(columns) > 1 else "")
    raise InputError(f"the values of {some(columns)} could be {kinds}; {fix}")
