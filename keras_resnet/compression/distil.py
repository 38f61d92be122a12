"""Teach a cut network to answer as the teacher does, through `model.fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from sklearn.linear_model import Ridge

from keras_resnet.compression.lessons import Lessons
from keras_resnet.compression.network import Network
from keras_resnet.models.backbone import freeze
from keras_resnet.models.layers import HEAD
from keras_resnet.training.keeper import Keeper
from keras_resnet.training.kernels import use_fast_kernels
from keras_resnet.training.optimizers import compile_model
from keras_resnet.training.plan import Plan
from keras_resnet.training.probe import pooled_body
from keras_resnet.training.run import Run

HINT_WEIGHT = 6.0
FITTED_STEPS = 16
EPOCH_STEPS = 100  # between checkpoints


class _Hint(keras.layers.Layer):
    """Passes the student's features on, and adds to the loss how badly they predict the teacher's."""

    def __init__(self, start: list[np.ndarray]) -> None:
        super().__init__(dtype="float32")
        self.kernel, self.bias = (self.add_weight(shape=part.shape, initializer="zeros") for part in start)
        self.set_weights(start)

    def call(self, features: Any, hints: Any) -> Any:
        self.add_loss(
            HINT_WEIGHT * keras.ops.mean(keras.ops.square(features @ self.kernel + self.bias - hints))
        )
        return features


def with_fitted_head(network: Network, lessons: Lessons) -> tuple[Network, list[np.ndarray]]:
    """The network with a head that is a regression on the teacher's logits, and the like for its hints."""
    body = pooled_body(network.build(dtype=lessons.dtype))
    # After a cut the norms' stored statistics are stale, and training will use the batch's.
    see = tf.function(lambda images: body(tf.cast(images, tf.float32), training=True), autograph=False)
    steps = range(min(FITTED_STEPS, len(lessons.hints)))
    features = np.concatenate([see(lessons.batch(step, network.rule.size)[0]) for step in steps])
    answers = np.concatenate(
        [np.concatenate(part[steps]) for part in (lessons.logits, lessons.hints)], axis=1
    )
    ridge = Ridge(0.1 * len(features) * features.var(0).mean() + 1e-9).fit(features, answers)
    parts = [
        np.split(part.astype(np.float32), [network.classes], -1) for part in (ridge.coef_.T, ridge.intercept_)
    ]
    head, hint = map(list, zip(*parts, strict=True))
    return replace(network, arrays=network.arrays | {HEAD: head}), hint


def distil(network: Network, lessons: Lessons, steps: int, folder: Path, freeze_start: bool) -> Network:
    """Train from the checkpoint in `folder` if there is one. `freeze_start` holds the stem and stage 1."""
    plan = Plan(lessons.recipe, network.spec, None, network.rule, lessons.views.seed, steps, EPOCH_STEPS)
    network, start = with_fitted_head(network, lessons)
    student = network.build(classifier_activation=None, dtype=lessons.dtype)
    if freeze_start:
        freeze(student, 1)
    head, hints = student.get_layer(HEAD), keras.Input(lessons.hints.shape[-1:])
    model = keras.Model((student.input, hints), head(_Hint(start)(head.input, hints)))
    schedules = compile_model(model, plan.recipe, EPOCH_STEPS, steps=steps, jit_compile=False)
    use_fast_kernels(model)
    model.optimizer.build(model.trainable_variables)
    keeper = Keeper(Run(folder), plan, schedules, keep=lambda weights: None, choosing=False, writes=True)
    keeper.set_model(model)
    if keeper.run.checkpoint.exists():
        keeper.resume()
    keeper.fit(lessons.stream)
    return network.with_weights_of(student)
