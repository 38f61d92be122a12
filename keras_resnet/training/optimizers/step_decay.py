"""The step-decay schedule, as a callback."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import keras

from keras_resnet.errors import InputError, check_choice, check_number, positive

Logs = dict[str, Any] | None
_SLOW_START_CHECK = 50  # steps between looks at the training error


@dataclass
class _State:
    initial_rate: float | None = None
    slow: bool = False
    plateaus: int = 0
    best: float | None = None
    waited: int = 0


class StepDecay(keras.callbacks.Callback):
    """Multiply the learning rate by `factor` at given steps or epochs, at intervals, or on a plateau.

    Args:
        milestones: After this many steps or epochs, the next one runs at the lower rate.
        factor: What the rate is multiplied by each time.
        unit: "step" or "epoch", for `milestones`, `every` and `warmup`.
        every: Also decay at each multiple of this.
        patience: Also decay when `monitor` has not improved for this many epochs.
        monitor: The logged value that `patience` watches. Lower is better if it is a loss or an error.
        warmup: Raise the rate evenly from zero over this many steps or epochs.
        slow_start: Run at a tenth of the rate until the training error is under 80%, as the paper does
            from 110 layers up. The model must be compiled with an "accuracy" metric.
        initial_rate: By default the optimizer's.
    """

    def __init__(
        self,
        milestones: Sequence[int] = (),
        factor: float = 0.1,
        *,
        unit: str = "step",
        every: int | None = None,
        patience: int | None = None,
        monitor: str = "val_accuracy",
        warmup: int = 0,
        slow_start: bool = False,
        initial_rate: float | None = None,
    ) -> None:
        super().__init__()
        check_choice("unit", unit, ("step", "epoch"))
        check_number("factor", factor, 0, 1, ends="(]")
        self.milestones = [positive("milestones", milestone) for milestone in milestones]
        self.factor, self.unit, self.every, self.warmup = factor, unit, every, warmup
        self.patience, self.monitor = patience, monitor
        self._state = _State(initial_rate, slow_start)

    def get_state(self) -> dict[str, Any]:
        """What to store with a checkpoint, as JSON, and give to `set_state` when resuming."""
        return asdict(self._state)

    def set_state(self, state: dict[str, Any]) -> None:
        self._state = _State(**state)

    def _scale(self, position: int) -> float:
        decays = sum(position >= milestone for milestone in self.milestones) + self._state.plateaus
        decays += position // self.every if self.every else 0
        return self.factor**decays * min(1, (position + 1) / (self.warmup or 1))

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        optimizer = self.model.optimizer
        self._epoch, self._first_step, self._rate = epoch, int(optimizer.iterations.numpy()), math.nan
        if self._state.initial_rate is None:
            # An optimizer that has run before already holds the decays up to here.
            position = self._first_step if self.unit == "step" else epoch
            so_far = self._scale(position - 1) if self._first_step and position else 1
            self._state.initial_rate = float(optimizer.learning_rate.numpy()) / so_far

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        # On JAX each use of `self.model` stalls the device, so most steps must not touch it.
        if self._state.slow and batch and batch % _SLOW_START_CHECK == 0:
            self._end_slow_start(self.model.get_metrics_result())
        scale = self._scale(self._first_step + batch if self.unit == "step" else self._epoch)
        rate = (self._state.initial_rate or 0) * scale * (0.1 if self._state.slow else 1)
        if rate != self._rate:
            self.model.optimizer.learning_rate = self._rate = rate

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        state, logs = self._state, {} if logs is None else logs
        logs["learning_rate"] = self._rate
        if state.slow:
            self._end_slow_start(logs)
        elif self.patience:
            lower_is_better = "loss" in self.monitor or "error" in self.monitor
            score = _logged(logs, self.monitor) * (-1 if lower_is_better else 1)
            state.waited += 1
            if state.best is None or score > state.best:
                state.best, state.waited = score, 0
            elif state.waited >= self.patience:
                state.plateaus, state.waited = state.plateaus + 1, 0

    def _end_slow_start(self, logs: dict[str, Any]) -> None:
        self._state.slow = _logged(logs, "accuracy") <= 0.2


def _logged(logs: dict[str, Any], name: str) -> float:
    if name not in logs:
        raise InputError(f"StepDecay watches {name!r}, but fit logs only {', '.join(logs)}")
    return float(logs[name])
