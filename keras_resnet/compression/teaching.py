"""The original as the teacher of every candidate."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from keras_resnet.compression.lessons import FITTED_STEPS, Lessons, write_maps
from keras_resnet.compression.network import Network
from keras_resnet.data.splits import Split
from keras_resnet.models.backbone import freeze
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import say
from keras_resnet.tasks.base import Head
from keras_resnet.training.devices import Devices
from keras_resnet.training.fitting import fit
from keras_resnet.training.hints import with_hint_loss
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
    augment="whole",
    flip=False,
    turns=1,
    lighting=0.0,
    mixup=0.0,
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
    def lessons(self) -> Lessons:
        teacher, file = self.teacher, self.folder / "maps.npy"
        pictures = self.pictures.sample(len(self.pictures), self.seed)
        if not file.exists():
            say("Asking the original about the pictures.")
            model = teacher.for_training().build(dtype=self.devices.precision, classifier_activation=None)
            write_maps(file, model, pictures, teacher.rule, BUDGET_SHARE * 60 * (self.minutes or math.inf))
        maps = np.load(file, "r")
        if len(maps) < len(pictures):
            say(f"Learning from {len(maps):,} of the pictures, which is what time and disk space allow.")
        taught = pictures.take(range(len(maps)))
        return Lessons(
            taught, teacher.classes, teacher.rule, seed=self.seed, maps=maps, **self.recipe.batching
        )

    def with_fitted_head(self, network: Network) -> tuple[Network, Head]:
        """The network with a head that gives the teacher's logits, and a like head for its hints."""
        model = network.build(dtype=self.devices.precision)
        head, hint = self.lessons.heads_for(model, network.rule.size)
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
            sample = np.concatenate([self.lessons.answers(step)[1] for step in range(FITTED_STEPS)])
            model = with_hint_loss(student, sample, hint)
            fit(model, self.lessons.stream, plan, self.pictures.task, Run(self.folder / name), self.devices)
        return network.with_weights_of(student).trained()
