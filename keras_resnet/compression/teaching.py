"""The original as the teacher of every candidate."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import keras
import numpy as np

from keras_resnet.compression.network import Network
from keras_resnet.data.batches import TrainingBatches
from keras_resnet.data.splits import Split
from keras_resnet.models.backbone import freeze, last_map
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import say
from keras_resnet.tasks.base import Head
from keras_resnet.training import distillation
from keras_resnet.training.devices import Devices
from keras_resnet.training.distillation import DistillationBatches
from keras_resnet.training.fitting import fit
from keras_resnet.training.kernels import use_fast_kernels
from keras_resnet.training.plan import SMALLEST_TO_SHRINK, Plan
from keras_resnet.training.recipes import RECIPES, Recipe
from keras_resnet.training.run import Run

BUDGET_SHARE = 0.25
EPOCH_STEPS = 100  # between checkpoints
DISTILLING = RECIPES["finetune"].override(
    name="compress",
    batch_size=32,
    learning_rate=0.025,
    weight_decay=0.01,
    label_smoothing=0.0,
    early_share=0.67,
    augment="gentle_crop",
    flip=False,
    turns=1,
    lighting=0.0,
    mixup=0.5,
    balance=1.0,
    calibrate=False,  # on `val`, after the search
    fewest_test=0,
    pull_back=False,
    trained_stages=None,
    norm="batch",
)


@dataclass(eq=False)
class Distiller:
    teacher: Network
    pictures: Split
    recipe: Recipe
    seed: int
    devices: Devices
    folder: Path
    minutes: float | None = None

    @property
    def steps(self) -> int:
        """The length of a student's full training. More pictures need more steps, but fewer passes."""
        return 40 * round(math.sqrt(len(self.pictures)))

    @cached_property
    def batches(self) -> DistillationBatches:
        teacher, file = self.teacher, self.folder / "lessons.npy"
        views = TrainingBatches(
            self.pictures, teacher.classes, teacher.rule, seed=self.seed, **self.recipe.batching
        )
        if not file.exists():
            say("Asking the original about crops of the pictures.")
            size = height, width = teacher.rule.size
            if min(size) >= 192 and views.augment not in ("none", "whole"):
                size = height * 5 // 7, width * 5 // 7  # a crop shows things larger, so it needs fewer pixels
            model = (
                teacher.at_size(size)
                .for_training()
                .build(dtype=self.devices.precision, classifier_activation=None)
            )
            cells = tuple(min(side, distillation.MOST_CELLS) for side in last_map(model).shape[1:3])
            both = keras.Model(
                model.input,
                (
                    model.output,
                    keras.layers.Lambda(lambda x: distillation.resampled(x, cells), dtype="float32")(
                        last_map(model)
                    ),
                ),
            )
            use_fast_kernels(both)
            usual = max(self.steps // 2, min(views.steps_per_epoch, self.steps))
            seconds = BUDGET_SHARE * 60 * (self.minutes or math.inf)
            distillation.write_answers(file, both.predict_on_batch, views, size, usual, seconds)
        return DistillationBatches.read(file, views)

    def with_fitted_head(self, network: Network) -> tuple[Network, Head]:
        """The network with a head that gives the teacher's logits, and a like head for its hints."""
        model = network.build(dtype=self.devices.precision)
        head, hint = distillation.fit_heads(model, self.batches, network.rule.size)
        return replace(network, arrays=network.arrays | {HEAD: head}), hint

    def distil(self, network: Network, steps: int, name: str, frozen: int) -> Network:
        """Train, from a checkpoint if there is one. The first `frozen` stages stay as they are."""
        # A mean for each pixel fits one size.
        one_size = min(network.rule.size) < SMALLEST_TO_SHRINK or np.ndim(network.scaling.mean) == 3
        recipe = self.recipe.override(early_share=0.0) if one_size else self.recipe
        plan = Plan(recipe, network.spec, None, network.rule, self.seed, steps, EPOCH_STEPS)
        network, hint = self.with_fitted_head(network)
        with self.devices.scope():
            student = network.build(
                input_shape=plan.input_shape, classifier_activation=None, dtype=self.devices.precision
            )
            if frozen:
                freeze(student, frozen)
            model = distillation.with_hint_loss(
                student, np.concatenate(self.batches.hints[: distillation.FITTED_STEPS]), hint
            )
            fit(model, self.batches.stream, plan, self.pictures.task, Run(self.folder / name), self.devices)
        return network.with_weights_of(student).trained()
