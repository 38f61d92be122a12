"""Training pictures that wait for the last pass, so that they can judge and calibrate the network."""

from dataclasses import dataclass

import numpy as np

from keras_resnet.data.splits import Dataset, Split, stratified
from keras_resnet.files import atomic
from keras_resnet.training.calibration import Answers
from keras_resnet.training.plan import Plan
from keras_resnet.training.run import Run

HELD_SHARE, MOST_HELD = 0.1, 500


@dataclass(frozen=True, eq=False)
class HeldBack:
    run: Run
    train: Split
    rows: np.ndarray

    @classmethod
    def of(cls, run: Run, plan: Plan, data: Dataset, seen: np.ndarray) -> "HeldBack":
        recipe = plan.recipe
        needed = (recipe.pull_back and plan.steps) or (recipe.calibrate and not plan.calibrates_on_val(data))
        return cls(
            run, data.train, rows_to_hold_back(data.train, seen, plan.seed) if needed else np.empty(0, int)
        )

    @property
    def pictures(self) -> Split:
        return self.train.take(self.rows)

    @property
    def other_rows(self) -> np.ndarray:
        return np.delete(np.arange(len(self.train)), self.rows)

    def store(self, logits: np.ndarray) -> None:
        with atomic(self.run.answers) as draft:
            np.save(draft, logits)

    def answers(self, plan: Plan, width: int) -> Answers:
        if not self.run.answers.exists():  # the run was too short to have a last pass
            return Answers(self.train.labels[:0], np.empty((0, width)))
        later = 1 - plan.last_pass / plan.epochs if plan.steps else 0
        return Answers(self.pictures.labels, np.load(self.run.answers), later)


def rows_to_hold_back(train: Split, seen: np.ndarray, seed: int) -> np.ndarray:
    """Training pictures that wait for the last pass. None is like one that the model has `seen` before."""
    groups = train.group_numbers
    rows = np.flatnonzero(~np.isin(groups, groups[seen]))
    if not rows.size:
        return rows
    strata = train.strata
    share = min(HELD_SHARE * len(train), MOST_HELD) / len(rows)
    held = rows[stratified(strata[rows], groups[rows], min(share, 0.5), seed)]
    # A group may hold all of a rare class, and the early epochs need some of each.
    emptied = np.setdiff1d(strata, np.delete(strata, held))
    return held[~np.isin(groups[held], groups[np.isin(strata, emptied)])]
