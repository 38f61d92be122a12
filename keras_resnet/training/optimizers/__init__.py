"""A recipe's optimizer, schedule, weight decay and loss."""

import math
from typing import Any

import keras
import numpy as np

from keras_resnet.errors import InputError
from keras_resnet.inference.guessing import ending_of
from keras_resnet.models.input_range import mention_double_scaling
from keras_resnet.tasks import Task, get_task
from keras_resnet.training.checkpoint import values_of
from keras_resnet.training.optimizers.muon import KernelMuon
from keras_resnet.training.optimizers.step_decay import StepDecay
from keras_resnet.training.recipes import Recipe, get_recipe


def compile_model(
    model: keras.Model,
    recipe: str | Recipe,
    steps_per_epoch: int,
    *,
    steps: int | None = None,
    depth: int = 0,
    jit_compile: bool | str = "auto",
    task: str | Task = "single",
) -> list[StepDecay]:
    """Compile `model` for the task's targets as the recipe says, and return the callbacks that `fit` needs.

    `steps` is the run's length, by default the recipe's. `depth` decides on the slow start of deep networks.
    """
    recipe = get_recipe(recipe)
    steps = steps or recipe.steps or (recipe.epochs or 0) * steps_per_epoch
    if not steps:
        raise InputError(f"the recipe {recipe.name} has no steps for fit to take")
    if recipe.relative_rate:
        recipe = recipe.override(learning_rate=recipe.learning_rate * _kernel_size(model))
    mention_double_scaling(model)
    loss, metrics = get_task(task).loss(
        ending_of(model) not in ("softmax", "sigmoid"), recipe.label_smoothing
    )
    has_accuracy = any(metric.name == "accuracy" for metric in metrics)
    rate, callbacks = _schedule(recipe, steps, steps_per_epoch, depth if has_accuracy else 0)
    for callback in () if has_accuracy else callbacks:
        callback.monitor = "val_plain_loss"
    optimizer = _optimizer(model, recipe, rate)
    if any(layer.compute_dtype == "float16" for layer in model.layers):
        optimizer = _with_loss_scaling(optimizer)
    model.compile(optimizer, loss, weighted_metrics=metrics, jit_compile=jit_compile)
    return callbacks


class _ScaledOnEveryReplica(keras.optimizers.LossScaleOptimizer):
    """Keras asks only the first replica whether its gradients overflowed, before they are summed."""

    def check_finite(self, grads: Any) -> Any:
        import tensorflow as tf

        overflowed = tf.cast(tf.logical_not(super().check_finite(grads)), tf.float32)
        return tf.equal(tf.distribute.get_replica_context().all_reduce("SUM", overflowed), 0)


def _with_loss_scaling(optimizer: keras.Optimizer) -> keras.Optimizer:
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if tf.distribute.has_strategy():
            return _ScaledOnEveryReplica(optimizer)
    return keras.optimizers.LossScaleOptimizer(optimizer)


def _kernel_size(model: keras.Model) -> float:
    """Adam's steps ignore the weights' size, which differs fifteenfold between ImageNet checkpoints."""
    kernels = [weight for weight in model.weights if len(weight.shape) == 4]
    trained = [kernel for kernel in kernels if kernel.trainable] or kernels
    return float(np.median([np.sqrt(np.mean(values**2)) for values in values_of(trained)]))


def _schedule(recipe: Recipe, steps: int, steps_per_epoch: int, depth: int) -> tuple[Any, list[StepDecay]]:
    rate, warmup = float(recipe.learning_rate), math.ceil(recipe.warmup * steps)
    if recipe.schedule == "cosine":
        start, peak = (rate / warmup, rate) if warmup else (rate, None)
        cosine = keras.optimizers.schedules.CosineDecay
        return cosine(start, max(steps - warmup, 1), warmup_target=peak, warmup_steps=warmup), []
    on_plateau = recipe.schedule == "plateau"
    decay = StepDecay(
        [] if on_plateau else [max(round(point * steps), 1) for point in recipe.decay_at],
        recipe.decay_factor,
        patience=math.ceil(recipe.patience * steps / steps_per_epoch) if on_plateau else None,
        warmup=warmup,
        slow_start=recipe.slow_start_depth is not None and depth >= recipe.slow_start_depth,
        initial_rate=rate,
    )
    return rate, [decay]


def _optimizer(model: keras.Model, recipe: Recipe, rate: Any) -> keras.Optimizer:
    def decays(weight: keras.Variable) -> bool:
        return recipe.decay_norms_and_biases or len(weight.shape) > 1

    if recipe.optimizer != "sgd":
        optimizer = _decoupled(recipe, rate)
        optimizer.exclude_from_weight_decay([w for w in model.trainable_weights if not decays(w)])
        return optimizer
    # The paper's decay is part of the gradient, and so of the momentum; SGD's own `weight_decay` is not.
    penalty = keras.regularizers.L2(recipe.weight_decay / 2)
    for weight in filter(decays, model.trainable_weights):
        weight.regularizer = penalty
    return keras.optimizers.SGD(rate, momentum=float(recipe.momentum), nesterov=recipe.nesterov)


def _decoupled(recipe: Recipe, rate: Any) -> keras.Optimizer:
    decay, momentum = recipe.weight_decay, recipe.momentum
    if recipe.optimizer == "adamw":
        return keras.optimizers.AdamW(rate, weight_decay=decay, beta_1=momentum)
    return KernelMuon(rate, decay, momentum)
