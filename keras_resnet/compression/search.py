"""Try a few shapes that meet the goal briefly, then train the best one in full. Every step resumes."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from keras_resnet.compression.candidates import Candidates, climb
from keras_resnet.compression.goal import Goal, Measures
from keras_resnet.compression.int8_files import Int8Files
from keras_resnet.compression.network import Network, read_network
from keras_resnet.compression.students import Student, parents_for
from keras_resnet.compression.teaching import Distiller
from keras_resnet.files import write_json
from keras_resnet.inference.saving import save_model
from keras_resnet.inference.sources import RUN_MODEL, load_keras
from keras_resnet.progress import say
from keras_resnet.training.run import Run

LEAST_MARGIN = 1.05  # in a candidate's second timing, after its trial
TRIAL_STEPS = 60
_VERSION_1_NAMES = {"top1": "score", "cross_entropy": "loss"}  # in an unfinished search's state


@dataclass(frozen=True)
class Trial(Measures):
    """Its scores are of the int8 file, on the pictures to choose by."""

    name: str
    description: str
    steps: int
    score: float
    loss: float

    def rank(self, goal: Goal) -> tuple[bool, float]:
        """On a few hundred pictures, the loss tells students apart far better than the score does."""
        return goal.time_to_spare(self) < LEAST_MARGIN, self.loss


class Search:
    def __init__(self, distiller: Distiller, files: Int8Files, goal: Goal, folder: Path) -> None:
        self.distiller, self.files, self.goal, self.folder = distiller, files, goal, folder
        self.task = distiller.teacher.task
        self._file = folder / "state.json"
        self._state: dict[str, Any] = json.loads(self._file.read_bytes()) if self._file.exists() else {}
        if self._state:
            say("Resuming the search, with what it has tried so far.")
        self._began = time.monotonic() - self._state.get("seconds", 0)
        self.trials: list[Trial] = []
        self.original = self._trial(
            "original",
            lambda: replace(self._judged("original", "the original", 0, files.original), speedup=1.0),
        )

    def best(self) -> Trial:
        if self.goal.only_accuracy:
            return self._fastest_that_keeps_accuracy()
        if not self.goal.misses(self.original):
            say("The original meets the target as it is.")
            return self.original
        return self._best_for(self.goal, share=1)

    def _fastest_that_keeps_accuracy(self) -> Trial:
        results: list[Trial] = []

        def holds_at(speedup: float, share: float) -> bool:
            results.append(self._best_for(replace(self.goal, speedup=speedup), share))
            return self._keeps_accuracy(results[-1])

        climb(holds_at, lambda speedup: not self._out_of_time or _choice_key(speedup) in self._state)
        kept = list(filter(self._keeps_accuracy, results))
        return max(kept, key=lambda one: one.speedup) if kept else min(results, key=self._points_lost)

    def network_of(self, trial: Trial) -> Network:
        if trial is self.original:
            return self.distiller.teacher
        model, card = load_keras(self.folder / trial.name)
        return read_network(model, card.resize if card else None, self.task)

    def _keeps_accuracy(self, trial: Trial) -> bool:
        return not self.goal.misses(trial, self._points_lost(trial))

    def _points_lost(self, trial: Trial) -> float:
        return self.task.points_lost(trial.score, self.original.score)

    def _best_for(self, goal: Goal, share: float) -> Trial:
        """It may take `share` of the time that is left."""
        deadline = self._seconds + share * (60 * (goal.minutes or math.inf) - self._seconds)
        halfway, key = (self._seconds + deadline) / 2, _choice_key(goal.speedup)
        tried: dict[str, tuple[Student, Trial]] = {}
        for student in self._candidates.meeting(goal):
            tried[student.name] = student, self._taught(student, min(TRIAL_STEPS, self.distiller.steps))
            if len(tried) == self._state[key]["tried"] if key in self._state else self._seconds > halfway:
                break

        def choose() -> dict[str, Any]:
            student, trial = min(tried.values(), key=lambda pair: pair[1].rank(goal))
            steps = self.distiller.steps
            if goal.minutes:
                pace = Run(self.folder / trial.name).history[-1]["seconds"] / trial.steps
                steps = int(np.clip(0.85 * (deadline - self._seconds) / pace, trial.steps, 20 * steps))
            return {"student": student.name, "steps": steps, "tried": len(tried)}

        choice = self._remembered(key, choose)
        if choice["steps"] < self.distiller.steps:
            say(f"The time allows {choice['steps']} of the usual {self.distiller.steps} training steps.")
        return self._taught(tried[choice["student"]][0], choice["steps"])

    @cached_property
    def _candidates(self) -> Candidates:
        teacher = self.distiller.teacher
        return Candidates(teacher, self.original, parents_for(teacher), self._timed)

    def _timed(self, student: Student) -> Measures:
        def measure() -> dict[str, Any]:
            measures = self.files.measure(self.files.write(student.blank(), "timed", rough=True))
            say(f"Timed {student.description}: {measures.latency_ms:.2f} ms, {measures.speedup:.1f}×")
            return asdict(measures)

        return Measures(**self._remembered(f"timing of {student.name}", measure))

    def _taught(self, student: Student, steps: int) -> Trial:
        name = f"{student.name}-{steps}"

        def teach() -> Trial:
            say(f"Training {student.description} for {steps} steps.")
            network = self.distiller.distil(
                student.network(self.distiller), steps, name, student.frozen_stages
            )
            save_model(network.build(), self.folder / name / RUN_MODEL, self.files.card_for(network))
            return self._judged(name, student.description, steps, self.files.write(network, name))

        return self._trial(name, teach)

    def _judged(self, name: str, description: str, steps: int, file: Path) -> Trial:
        return Trial(
            **asdict(self.files.measure(file)),
            **self.files.scores(file),
            name=name,
            description=description,
            steps=steps,
        )

    def _trial(self, name: str, make: Callable[[], Trial]) -> Trial:
        stored = self._remembered(f"trial of {name}", lambda: asdict(make()))
        trial = Trial(**{_VERSION_1_NAMES.get(key, key): value for key, value in stored.items()})
        if trial not in self.trials:
            self.trials.append(trial)
            figures = f"{trial.latency_ms:.2f} ms, {trial.speedup:.1f}×, {trial.bytes / 1e6:.2f} MB"
            say(
                f"Tried {trial.description}: {self.task.metric.title} "
                f"{self.task.metric.show(trial.score)}, {figures}"
            )
        return trial

    def _remembered(self, key: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Timings differ from run to run, so a resumed search must see the ones that it acted on."""
        if key not in self._state:
            self._state |= {key: work(), "seconds": self._seconds}
            write_json(self._file, self._state)
        return self._state[key]

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def _out_of_time(self) -> bool:
        return self.goal.minutes is not None and self._seconds > 60 * self.goal.minutes


def _choice_key(speedup: float | None) -> str:
    return f"choice for {speedup}"
