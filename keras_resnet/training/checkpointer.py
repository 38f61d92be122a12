"""The callbacks that look after a run while `fit` goes on."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Any

import keras
import numpy as np

from keras_resnet.errors import KerasResNetError
from keras_resnet.progress import progress_bar, say
from keras_resnet.training.checkpoint import load_checkpoint, save_checkpoint, snapshot, values_of
from keras_resnet.training.optimizers.step_decay import Logs, StepDecay
from keras_resnet.training.plan import Plan
from keras_resnet.training.run import History, Run

_LOSS_CHECK = 200  # steps between looks at the loss within an epoch

Weights = list[np.ndarray]


class Diverged(KerasResNetError):
    """The loss or the weights stopped being numbers."""


@dataclass
class TrainingState:
    epoch: int = 0  # how many are done
    best_epoch: int | None = None
    best_score: list[float] = field(default_factory=list)  # accuracy, then minus the loss
    history: History = field(default_factory=list)


class Checkpointer(keras.callbacks.Callback):
    """After each epoch, saves the checkpoint, the history and, through `keep`, the model if it is the best.

    Only validation pictures choose (`choosing`). Without them the last epoch is the one to keep.
    """

    def __init__(
        self,
        run: Run,
        plan: Plan,
        schedules: list[StepDecay],
        keep: Callable[[Weights], None],
        choosing: bool,
        writes: bool,
    ) -> None:
        super().__init__()
        self.run, self.plan, self.schedules, self.keep = run, plan, schedules, keep
        self.choosing, self.writes = choosing, writes
        self.state = TrainingState()
        self._since = time.monotonic()
        self._writer = ThreadPoolExecutor(1)  # training goes on while the disk catches up
        self._writing: Future[None] | None = None

    def resume(self) -> None:
        stored = load_checkpoint(self.run.checkpoint, self.model)
        self.state = TrainingState(**stored["standing"])
        for schedule, state in zip(self.schedules, stored["schedules"], strict=True):
            schedule.set_state(state)
        say(f"Resuming after epoch {self.state.epoch} of {self.plan.epochs}.")
        if self.writes:
            self._write_what_follows(self.state, values_of(self.model.weights))

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        if self._writing and self._writing.done():
            self.flush()  # a full disk should not wait for the end of the epoch to be noticed
        if batch and batch % _LOSS_CHECK == 0:
            self._check(math.isfinite(self.model.get_metrics_result()["loss"]))

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = logs or {}
        self._check(all(map(math.isfinite, logs.values())))
        row = history_row(logs)
        row.setdefault("learning_rate", float(keras.ops.convert_to_numpy(self.model.optimizer.learning_rate)))
        self.record(epoch + 1, row)

    def record(self, epoch: int, scores: dict[str, float]) -> None:
        tensors, weights = snapshot(self.model)
        self._check(all(np.isfinite(values).all() for values in weights))
        state, now = self.state, time.monotonic()
        seconds = now - self._since + (state.history[-1]["seconds"] if state.history else 0)
        step = min(epoch * self.plan.steps_per_epoch, self.plan.steps)
        rounded = {name: float(f"{value:.6g}") for name, value in scores.items()}
        state.history.append({"epoch": epoch, "step": step, **rounded, "seconds": round(seconds, 1)})
        state.epoch, self._since = epoch, now
        # Accuracy ties all the time on a few pictures, and then the loss decides.
        score = [rounded.get("val_accuracy", 0), -rounded["val_loss"]] if self.choosing else []
        if score > state.best_score if self.choosing else epoch == self.plan.epochs:
            state.best_epoch, state.best_score = epoch, score
        if self.writes:
            shown = [
                f"{n} {scores[n]:.4f}"
                for n in ("loss", "accuracy", "val_loss", "val_accuracy")
                if n in scores
            ]
            line = f"Epoch {epoch}/{self.plan.epochs}  {'  '.join(shown)}  {seconds:.0f} s"
            schedules = [schedule.get_state() for schedule in self.schedules]
            self.flush()
            stored = {"standing": asdict(state), "schedules": schedules}
            self._writing = self._writer.submit(self._write, stored, tensors, weights, line)

    def flush(self) -> None:
        """Wait until the last epoch is on disk, and raise what writing it raised."""
        if self._writing:
            self._writing.result()

    def _write(self, stored: dict[str, Any], tensors: dict[str, Any], weights: Weights, line: str) -> None:
        save_checkpoint(self.run.checkpoint, tensors, stored)
        say(line)
        self._write_what_follows(TrainingState(**stored["standing"]), weights)

    def _write_what_follows(self, state: TrainingState, weights: Weights) -> None:
        """These follow from the checkpoint, so resuming writes them again in case a kill came between."""
        self.run.write_history(state.history)
        if state.best_epoch == state.epoch:
            self.keep(weights)

    def _check(self, finite: bool) -> None:
        if not finite:
            kept = f"{self.run} keeps the state before it" if self.state.history else "nothing was saved"
            raise Diverged(
                f"the loss turned NaN in epoch {self.state.epoch + 1}, and {kept}; "
                "start a new run with a lower learning_rate"
            )


def history_row(logs: dict[str, Any], prefix: str = "") -> dict[str, float]:
    """Its loss leaves out smoothing and the penalty on the weights, so that recipes compare."""
    kept = {name: value for name, value in logs.items() if name.removeprefix("val_") != "loss"}
    return {prefix + name.replace("plain_loss", "loss"): float(value) for name, value in kept.items()}


class ProgressBar(keras.callbacks.Callback):
    """One bar for the whole run. Keras's own writes to standard output, and waits for each step's loss."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.bar, self.plan = progress_bar(), plan
        self._task = self.bar.add_task("Training", total=plan.steps)

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._first_step = epoch * self.plan.steps_per_epoch

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        self.bar.update(self._task, completed=self._first_step + batch)
