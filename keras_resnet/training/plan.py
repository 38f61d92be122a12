"""From what the user asked for and what the data is like, to everything that a run needs to know."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from keras_resnet.card import ResizeRule, stored_card
from keras_resnet.data.batches import steps_per_epoch
from keras_resnet.data.preparation import PreparedData
from keras_resnet.errors import InputError, check_number
from keras_resnet.inference.sources import RUN_RECORD, locate
from keras_resnet.models.family import name_of
from keras_resnet.models.spec import Spec
from keras_resnet.training.recipes import Recipe, get_recipe
from keras_resnet.training.run import Run
from keras_resnet.weights.catalog import find_checkpoint, no_checkpoint, parse_name

SMALL_PICTURES = 64  # up to this side, a network trained from scratch keeps the resolution in its stem


class Request(NamedTuple):
    """What can be settled, or refused, before looking at the data."""

    recipe: Recipe
    spec: Spec
    weights: str | None  # a checkpoint's tag or a file
    rule: ResizeRule | None  # the one that the weights were made for
    stem_given: bool


def check_seed(seed: Any) -> None:
    check_number("seed", seed, 0, 2**31 - 1, whole=True)


def read_request(
    model: Any, weights: Any, recipe: str | Recipe | None, overrides: Mapping[str, Any]
) -> Request:
    network_fields = {field.name for field in fields(Spec)}
    network = {name: value for name, value in overrides.items() if name in network_fields}
    changes = {name: value for name, value in overrides.items() if name not in network_fields}
    asked = get_recipe(recipe or "finetune")
    spec, weights, rule = _starting_point(model or asked.model, weights)
    spec = spec.replace(**network)
    if weights == "default" and not changes.get("pretrained", asked.pretrained):
        weights = None
    if checkpoint := find_checkpoint(spec, weights):
        weights, rule = checkpoint.tag, checkpoint.resize
    elif weights == "default":
        if recipe or spec.stem != "cifar":
            raise InputError(f"{no_checkpoint(spec)}; use that, or train from scratch with the recipe tricks")
        weights = None
    elif weights is not None and not Path(weights).is_file():
        raise InputError(f"the weights file {weights} does not exist")
    if weights is None and not recipe:
        asked = get_recipe("cifar" if spec.stem == "cifar" else "tricks")
    chosen = asked.override(**changes | {"model": name_of(spec) or f"custom_resnet{spec.depth}"})
    if weights is None and (chosen.probe_first or chosen.trained_stages is not None):
        raise InputError(f"the recipe {chosen.name} needs pretrained weights; from scratch, use tricks")
    chosen = replace(chosen, pretrained=weights is not None)
    return Request(chosen, spec, weights and str(weights), rule, "stem" in network or isinstance(model, Spec))


def _starting_point(model: Any, weights: Any) -> tuple[Spec, Any, ResizeRule | None]:
    if isinstance(model, Spec):
        return model, weights, None
    if not isinstance(model, str | os.PathLike):
        raise InputError(
            "model must be a name, a Spec or a run folder; a Keras model goes through its own fit"
        )
    if not Path(model, RUN_RECORD).is_file():
        return *parse_name(str(model), weights), None
    _, file = locate(model)
    spec = Spec.from_dict(Run(Path(model)).record["settings"]["network"])
    if weights != "default":
        return spec, weights, None
    card = stored_card(file)
    return spec, file, card.resize if card else None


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
        return (*self.rule.size, 3) if len({phase.size for phase in self.phases()}) == 1 else (None, None, 3)

    def phases(self, first_epoch: int = 0) -> list[Phase]:
        early = round(self.rule.size[0] * self.recipe.early_scale / 32) * 32 or self.rule.size[0]

        def shape(epoch: int) -> tuple[int, tuple[int, int]]:
            steps = min(self.steps_per_epoch, self.steps - epoch * self.steps_per_epoch)
            is_early = epoch < min(round(self.epochs * self.recipe.early_share), self.epochs - 1)
            return steps, (early, early) if is_early else self.rule.size

        groups = ((key, list(epochs)) for key, epochs in groupby(range(first_epoch, self.epochs), shape))
        return [Phase(range(epochs[0], epochs[-1] + 1), *key) for key, epochs in groups]


def make_plan(request: Request, data: PreparedData, seed: int, devices: int) -> Plan:
    recipe, spec, pictures = request.recipe, request.spec, len(data.dataset.train)
    if recipe.batch_per_device:
        recipe = recipe.override(batch_size=recipe.batch_size * devices)
    if recipe.batch_size % devices:
        raise InputError(f"batch_size={recipe.batch_size} cannot be shared evenly by {devices} devices")
    if recipe.schedule == "plateau" and "val" not in data.dataset.splits:
        raise InputError("the plateau schedule needs validation pictures; add a val split or set val_share")

    side = recipe.image_size or _side(request, data.usual_side)
    small = side <= SMALL_PICTURES
    rule = replace(request.rule or ResizeRule(crop=1.0 if small else 0.875), size=(side, side))
    if small and not request.weights and not request.stem_given and spec.variant != "v1c":
        spec = spec.replace(stem="cifar")
    if recipe.zero_gamma and spec.residual and not request.weights:
        spec = spec.replace(zero_init_residual=True)
    augment = ("pad_crop" if small else "resized_crop") if recipe.augment == "auto" else recipe.augment
    recipe = replace(recipe, image_size=side, augment=augment)
    if recipe.early_share and recipe.early_scale < 1 and recipe.pixel_mean:
        raise InputError("pixel_mean needs one picture size throughout; set early_share=0")

    # A few pictures are passed over several times in an epoch, or a short run would learn nothing.
    per_epoch = max(steps_per_epoch(pictures, recipe.batch_size), recipe.min_epoch_steps)
    steps = recipe.steps or (recipe.epochs or 0) * per_epoch
    return Plan(recipe, spec, request.weights, rule, seed, steps, per_epoch)


def _side(request: Request, usual_side: int) -> int:
    if request.weights and request.spec.stem != "cifar":
        # Pretrained features want large pictures, but enlarging one more than fourfold adds only time.
        return min((request.rule or ResizeRule()).size[0], max(96, usual_side // 8 * 32))
    if request.rule:
        return request.rule.size[0]
    return usual_side if usual_side <= SMALL_PICTURES else request.spec.default_size
