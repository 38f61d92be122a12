"""How many steps fit in the time that is left."""

import time
from bisect import bisect
from collections.abc import Callable
from typing import Any

import keras

from keras_resnet.training.plan import Plan

PACED_STEPS, PACED_SECONDS = 50, 2.0
SCORING_COST = 0.3  # of a picture, beside that of training on it
FEWEST_STEPS = 16
MOST_EPOCHS, FEWEST_EPOCHS = 20, 5  # each costs a checkpoint and a look at the held-out pictures
EPOCH_SECONDS, ENDING_SECONDS = 0.5, 6.0  # for writing files


class _Stopwatch(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.times = [time.monotonic()]

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        float(self.model.get_metrics_result()["loss"])  # which waits for the device
        self.times.append(time.monotonic())
        self.model.stop_training = len(self.times) > 4 and self.times[-1] - self.times[1] > PACED_SECONDS


def pace(model: keras.Model, batches: Callable[..., Any], plan: Plan) -> tuple[float, float]:
    """Train a compiled model briefly. Returns the seconds that starting takes, and those of a step."""
    watch = _Stopwatch()
    stream = batches(0, PACED_STEPS, plan.first_rule.size)
    model.fit(stream, steps_per_epoch=PACED_STEPS, callbacks=[watch], shuffle=False, verbose=0)
    began, first, second, *later = watch.times
    return first - began, (later[-1] - second) / len(later)


def within(plan: Plan, seconds: float, starting: float, step: float, watched: int, scored: int) -> Plan:
    """The longest plan that ends in so many `seconds`, given the `pace` and how many pictures are scored."""
    height, width = plan.first_rule.size
    pixel = step / (height * width)
    scoring = SCORING_COST * pixel * plan.rule.size[0] * plan.rule.size[1] / plan.recipe.batch_size

    def timed(steps: int) -> Plan:
        epochs = min(max(steps // plan.steps_per_epoch, FEWEST_EPOCHS), MOST_EPOCHS, steps // FEWEST_STEPS)
        return plan.lasting(epochs, steps // epochs)

    def too_long(steps: int) -> bool:
        other = timed(steps)
        training = sum(
            starting + pixel * one.size[0] * one.size[1] * one.steps_per_epoch * len(one.epochs)
            for one in other.phases()
        )
        rest = other.epochs * (EPOCH_SECONDS + scoring * watched) + ENDING_SECONDS + 2 * scoring * scored
        return training + rest > seconds

    choices = range(FEWEST_STEPS, max(int(seconds / step), FEWEST_STEPS) + 1)
    return timed(choices[max(bisect(choices, False, key=too_long) - 1, 0)])
