"""From what the user asked for and what the data is like, to everything that a run needs to know."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from keras_resnet.data.batches import steps_per_epoch
from keras_resnet.data.preparation import PreparedData
from keras_resnet.data.splits import Dataset
from keras_resnet.errors import InputError
from keras_resnet.models.spec import Spec
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.training.recipes import Recipe
from keras_resnet.training.request import Request

NEARLY_SQUARE, LONGEST = 1.4, 12  # ratios of the sides
FEWEST_TO_CALIBRATE = 20
SMALLEST_TO_SHRINK = 128  # what a network learns from still smaller pictures hardly carries over
SMALL_PICTURES = 64  # up to this side, a network trained from scratch keeps the resolution in its stem


class Phase(NamedTuple):
    """Epochs that one call of `fit` can run, as they have one length and one picture size."""

    epochs: range
    steps_per_epoch: int
    size: tuple[int, int]


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # with nothing left to choose
    spec: Spec
    weights: str | None
    rule: ResizeRule
    seed: int
    steps: int
    steps_per_epoch: int

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)

    @property
    def input_shape(self) -> tuple[int | None, ...]:
        """For the model that is trained: free where the picture size changes on the way."""
        return (*self.rule.size, 3) if len({phase.size for phase in self.phases()}) <= 1 else (None, None, 3)

    @property
    def first_rule(self) -> ResizeRule:
        """The rule, at the picture size that training starts with."""
        return replace(self.rule, size=self.phases()[0].size) if self.steps else self.rule

    def lasting(self, epochs: int, steps_per_epoch: int) -> "Plan":
        recipe = replace(self.recipe, epochs=epochs, steps=None)
        return replace(self, recipe=recipe, steps=epochs * steps_per_epoch, steps_per_epoch=steps_per_epoch)

    def chooses_by(self, data: Dataset) -> bool:
        """Whether `val` picks the epoch. A few pictures would pick by luck, and the last is the best bet."""
        return len(data.splits.get("val") or ()) >= max(self.recipe.fewest_to_choose, 1)

    def calibrates_on_val(self, data: Dataset) -> bool:
        return self.chooses_by(data) or len(data.splits.get("val") or ()) >= FEWEST_TO_CALIBRATE

    @property
    def last_pass(self) -> int:
        """The first epoch in which the pictures that were held back are trained on too."""
        epoch = min(round(self.epochs * (1 - self.recipe.last_pass)), self.epochs - 1)
        return max(epoch, 0) if self.recipe.calibrate or self.recipe.pull_back else 0

    def to_settings(self) -> dict[str, Any]:
        parts = {"recipe": asdict(self.recipe), "network": self.spec.to_dict(), "resize": asdict(self.rule)}
        return parts | {"seed": self.seed, "total_steps": self.steps, "steps_per_epoch": self.steps_per_epoch}

    def phases(self, first_epoch: int = 0) -> list[Phase]:
        step = 32 if self.rule.size[0] == self.rule.size[1] else 8  # finer, to keep a shape
        height, width = (
            round(side * self.recipe.early_scale / step) * step or side for side in self.rule.size
        )

        def shape(epoch: int) -> tuple[int, tuple[int, int], bool]:
            steps = min(self.steps_per_epoch, self.steps - epoch * self.steps_per_epoch)
            is_early = epoch < min(round(self.epochs * self.recipe.early_share), self.epochs - 1)
            return steps, (height, width) if is_early else self.rule.size, epoch < self.last_pass

        groups = ((key, list(epochs)) for key, epochs in groupby(range(first_epoch, self.epochs), shape))
        return [Phase(range(epochs[0], epochs[-1] + 1), *key[:2]) for key, epochs in groups]


def make_plan(request: Request, data: PreparedData, seed: int, devices: int, continues: bool = False) -> Plan:
    """A model that `continues` its task goes on seeing pictures as it did."""
    recipe, spec = request.recipe.for_task(data.dataset.task), request.spec
    if recipe.batch_per_device:
        recipe = recipe.override(batch_size=recipe.batch_size * devices)
    if recipe.batch_size % devices:
        raise InputError(f"batch_size={recipe.batch_size} cannot be shared evenly by {devices} devices")
    if recipe.schedule == "plateau" and "val" not in data.dataset.splits:
        raise InputError("the plateau schedule needs validation pictures; add a val split or set val_share")

    side = recipe.image_size or _side(request, data.usual_side)
    small = side <= SMALL_PICTURES
    aspect = recipe.aspect or (
        1.0
        if recipe.image_size or max(data.usual_aspect, 1 / data.usual_aspect) < NEARLY_SQUARE
        else data.usual_aspect
    )
    rule = request.rule or ResizeRule(crop=1.0 if small else 0.875)
    if continues and not request.given.keys() & {"image_size", "aspect", "whole_picture"}:
        side, aspect = round(math.sqrt(math.prod(rule.size))), rule.size[1] / rule.size[0]
    else:
        whole = recipe.whole_picture
        rule = replace(rule, size=_shaped(side, aspect), stretch=whole, crop=1.0 if whole else rule.crop)
    rule = (
        replace(rule, levels=rule.levels or data.levels)
        if continues
        else replace(rule, levels=data.levels, decoding=2)
    )
    if small and not request.weights and "stem" not in request.given and spec.variant != "v1c":
        spec = spec.replace(stem="cifar")
    if recipe.zero_gamma and spec.residual and not request.weights:
        spec = spec.replace(zero_init_residual=True)
    if recipe.augment == "auto" and not recipe.whole_picture:  # otherwise the data decides
        recipe = replace(recipe, augment="pad_crop" if small else "resized_crop")
    recipe = replace(recipe, image_size=side, aspect=round(aspect, 3))
    if side < SMALLEST_TO_SHRINK and "early_share" not in request.given:
        recipe = replace(recipe, early_share=0.0)
    if recipe.early_share and recipe.early_scale < 1 and recipe.pixel_mean:
        raise InputError("pixel_mean needs one picture size throughout; set early_share=0")

    return _timed(recipe, spec, request.weights, rule, seed, data)


def stored_plan(settings: Mapping[str, Any], request: Request, data: PreparedData) -> Plan:
    """The plan that a run began with, whatever the defaults are now."""
    stored = {"calibrate": False} | settings["recipe"]  # as version 1 did not
    recipe = replace(Recipe(**stored), cache_mb=request.recipe.cache_mb)
    if "resize" in settings:
        rule = ResizeRule(**settings["resize"])
    else:  # version 1 worked it out each time
        side = settings["recipe"]["image_size"]
        rule = request.rule or ResizeRule(crop=1.0 if side <= SMALL_PICTURES else 0.875)
        rule = replace(rule, size=(side, side), decoding=1)
    plan = _timed(recipe, Spec.from_dict(settings["network"]), request.weights, rule, settings["seed"], data)
    return replace(
        plan,
        steps=settings["total_steps"],
        steps_per_epoch=settings.get("steps_per_epoch", plan.steps_per_epoch),
    )


def _timed(
    recipe: Recipe, spec: Spec, weights: str | None, rule: ResizeRule, seed: int, data: PreparedData
) -> Plan:
    # A few pictures are passed over several times in an epoch, or a short run would learn nothing.
    per_epoch = max(steps_per_epoch(len(data.dataset.train), recipe.batch_size), recipe.min_epoch_steps)
    return Plan(
        recipe, spec, weights, rule, seed, recipe.steps or (recipe.epochs or 0) * per_epoch, per_epoch
    )


def _shaped(side: int, aspect: float) -> tuple[int, int]:
    """About as many pixels as a square of this side has, in lengths that the strides divide."""
    if aspect == 1:
        return side, side
    aspect, step = min(max(aspect, 1 / LONGEST), LONGEST), 32 if side > 2 * SMALL_PICTURES else 8
    height, width = (max(round(side * aspect**power / step), 1) * step for power in (-0.5, 0.5))
    return height, width


def _side(request: Request, usual_side: int) -> int:
    if request.weights and request.spec.stem != "cifar":
        # Pretrained features want large pictures, but enlarging one more than fourfold adds only time.
        return min(
            round(math.sqrt(math.prod((request.rule or ResizeRule()).size))), max(96, usual_side // 8 * 32)
        )
    if request.rule:
        return request.rule.size[0]
    return usual_side if usual_side <= SMALL_PICTURES else request.spec.default_size
