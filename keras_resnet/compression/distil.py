"""Teach a cut network to answer as the teacher does, through `model.fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from sklearn.linear_model import Ridge

from keras_resnet.compression.lessons import Lessons, on_grid
from keras_resnet.compression.network import Network
from keras_resnet.models.backbone import freeze, last_map
from keras_resnet.models.layers import HEAD
from keras_resnet.training.keeper import Keeper
from keras_resnet.training.kernels import use_fast_kernels
from keras_resnet.training.optimizers import compile_model
from keras_resnet.training.plan import Plan
from keras_resnet.training.probe import pooled_body
from keras_resnet.training.run import Run

HINT_WEIGHT = 6.0
FITTED_STEPS = 16
SMALLEST_TO_SHRINK = 128  # pixels
EPOCH_STEPS = 100  # between checkpoints


class _Hint(keras.layers.Layer):
    """Passes the pooled features on, and adds to the loss how badly their map predicts the teacher's."""

    def __init__(self, start: list[np.ndarray], cell_variance: float) -> None:
        super().__init__(dtype="float32")
        self.kernel, self.bias = (self.add_weight(shape=part.shape, initializer="zeros") for part in start)
        self.set_weights(start)
        self.cell_variance = cell_variance

    def call(self, pooled: Any, features: Any, hints: Any) -> Any:
        cells = tf.tensordot(on_grid(features, tuple(hints.shape[1:3])), self.kernel, 1) + self.bias
        errors = cells - hints
        overall = tf.reduce_mean(tf.square(tf.reduce_mean(errors, (1, 2))))
        self.add_loss(HINT_WEIGHT * (overall + tf.reduce_mean(tf.square(errors)) / self.cell_variance))
        return pooled


def with_fitted_head(network: Network, lessons: Lessons) -> tuple[Network, list[np.ndarray]]:
    """The network with a head that is a regression on the teacher's logits, and the like for its hints."""
    body = pooled_body(network.build(dtype=lessons.dtype))
    # After a cut the norms' stored statistics are stale, and training will use the batch's.
    see = tf.function(lambda images: body(tf.cast(images, tf.float32), training=True), autograph=False)
    steps = range(FITTED_STEPS)
    features = np.concatenate([see(lessons.batch(step, network.rule.size)[0]) for step in steps])
    pooled = lessons.hints[steps].mean((2, 3), dtype=np.float32)
    answers = np.concatenate(np.concatenate([lessons.logits[steps], pooled], axis=-1))
    ridge = Ridge(0.1 * len(features) * features.var(0).mean() + 1e-9).fit(features, answers)
    parts = [
        np.split(part.astype(np.float32), [network.classes], -1) for part in (ridge.coef_.T, ridge.intercept_)
    ]
    head, hint = map(list, zip(*parts, strict=True))
    return replace(network, arrays=network.arrays | {HEAD: head}), hint


def distil(network: Network, lessons: Lessons, steps: int, folder: Path, frozen: int) -> Network:
    """Train from the checkpoint in `folder` if there is one. The first `frozen` stages stay as they are."""
    # Small pictures have no detail to spare for a quicker start, and a mean for each pixel fits one size.
    one_size = min(network.rule.size) < SMALLEST_TO_SHRINK or np.ndim(network.scaling.mean) == 3
    recipe = lessons.recipe.override(early_share=0.0) if one_size else lessons.recipe
    plan = Plan(recipe, network.spec, None, network.rule, lessons.views.seed, steps, EPOCH_STEPS)
    network, start = with_fitted_head(network, lessons)
    student = network.build(input_shape=plan.input_shape, classifier_activation=None, dtype=lessons.dtype)
    if frozen:
        freeze(student, frozen)
    hint = _Hint(start, float(lessons.hints[:FITTED_STEPS].var(dtype=np.float32)) or 1)
    head, hints = student.get_layer(HEAD), keras.Input(lessons.hints.shape[2:])
    model = keras.Model((student.input, hints), head(hint(head.input, last_map(student), hints)))
    schedules = compile_model(model, plan.recipe, EPOCH_STEPS, steps=steps, jit_compile=False)
    use_fast_kernels(model)
    model.optimizer.build(model.trainable_variables)
    keeper = Keeper(Run(folder), plan, schedules, keep=lambda weights: None, choosing=False, writes=True)
    keeper.set_model(model)
    if keeper.run.checkpoint.exists():
        keeper.resume()
    keeper.fit(lessons.stream)
    return network.with_weights_of(student)
