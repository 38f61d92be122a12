"""The one resumable `model.fit`, for labels and for a teacher's answers alike."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import keras

from keras_resnet.data.batches import ValidationBatches
from keras_resnet.tasks import Task
from keras_resnet.training.checkpointer import Checkpointer, ProgressBar, TrainingState, Weights, history_row
from keras_resnet.training.devices import Devices
from keras_resnet.training.kernels import use_fast_kernels
from keras_resnet.training.optimizers import compile_model
from keras_resnet.training.optimizers.step_decay import StepDecay
from keras_resnet.training.plan import Plan
from keras_resnet.training.run import Run


def prepare(model: keras.Model, plan: Plan, task: Task, devices: Devices) -> list[StepDecay]:
    """Compile `model` for the plan, and return the callbacks of its schedule."""
    options: dict[str, Any] = {"steps": plan.steps, "depth": plan.spec.depth, "task": task}
    schedules = compile_model(
        model, plan.recipe, plan.steps_per_epoch, jit_compile=devices.jit_compile, **options
    )
    use_fast_kernels(model)
    model.optimizer.build(model.trainable_variables)
    return schedules


def fit(
    model: keras.Model,
    batches: Callable[[int, int, tuple[int, int]], Any],
    plan: Plan,
    task: Task,
    run: Run,
    devices: Devices,
    *,
    keep: Callable[[Weights], None] = lambda weights: None,
    before_last_pass: Callable[[], None] = lambda: None,
    validation: ValidationBatches | None = None,
    choosing: bool = False,
    start_scores: dict[str, float] | None = None,
    loggers: Sequence[keras.callbacks.Callback] = (),
) -> TrainingState:
    """Take `model` through the epochs that the run's checkpoint leaves. Call it in the devices' scope.

    `batches` gives the input from one step to another at a picture size. With `start_scores`, the model
    as it is given competes as epoch 0.
    """
    schedules = prepare(model, plan, task, devices)
    checkpointer, progress = (
        Checkpointer(run, plan, schedules, keep, choosing, devices.writes),
        ProgressBar(plan),
    )
    checkpointer.set_model(model)

    def watched(size: tuple[int, int]) -> Any:
        """Curves are at the size that the network is used to, but a choice is of the file's own."""
        return validation and validation.stream(None if choosing else size)

    if run.checkpoint.exists():
        checkpointer.resume()
    elif start_scores is not None and validation:
        logs = model.evaluate(
            watched(plan.first_rule.size), steps=validation.steps, verbose=0, return_dict=True
        )
        checkpointer.record(0, start_scores | history_row(logs, "val_"))
    with progress.bar, ExitStack() as at_the_end:
        at_the_end.callback(checkpointer.flush)
        phases = plan.phases(checkpointer.state.epoch)
        for before, phase in zip(phases[:1] + phases, phases, strict=False):
            if phase.size != before.size:
                model.train_function = None  # a step traced for one size beats one that has seen two
            if phase.epochs.start == plan.last_pass:
                before_last_pass()
            start = phase.epochs.start * plan.steps_per_epoch
            model.fit(
                batches(start, start + len(phase.epochs) * phase.steps_per_epoch, phase.size),
                initial_epoch=phase.epochs.start,
                epochs=phase.epochs.stop,
                steps_per_epoch=phase.steps_per_epoch,
                callbacks=[*schedules, progress, checkpointer, *loggers],
                shuffle=False,
                verbose=0,
                validation_data=watched(phase.size),
                validation_steps=validation and validation.steps,
            )
    return checkpointer.state
