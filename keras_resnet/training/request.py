"""What the user asked of `train`, as far as it can be settled, or refused, before looking at the data."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_resnet.card import Card, stored_card
from keras_resnet.data.fingerprints import digest
from keras_resnet.environment import import_keras
from keras_resnet.errors import InputError, check_number
from keras_resnet.inference.sources import RUN_MODEL, locate, reading
from keras_resnet.models.family import name_of
from keras_resnet.models.spec import Spec
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.training.recipes import RECIPES, Recipe, get_recipe
from keras_resnet.training.run import Run
from keras_resnet.weights.catalog import find_checkpoint, is_path, no_checkpoint, parse_name
from keras_resnet.weights.checkpoints import DINOV2

_SCALING = ("mean", "std")
_NETWORK = {field.name for field in fields(Spec)}


@dataclass(frozen=True)
class Base:
    """A trained model to start from."""

    file: Path
    card: Card | None
    record: Mapping[str, Any]  # its run's, if it has one


@dataclass(frozen=True)
class Request:
    recipe: Recipe
    spec: Spec
    weights: str | None  # a checkpoint's tag or a file
    rule: ResizeRule | None  # the one that the weights were made for
    given: dict[str, Any]  # the fields that the user set
    base: Base | None

    @property
    def scaling(self) -> dict[str, Any]:
        return {name: self.given[name] for name in _SCALING if name in self.given}

    @property
    def teacher_model(self) -> str | None:
        """The teacher, if it is a MODEL."""
        return None if self.recipe.teacher in ("auto", DINOV2.name) else self.recipe.teacher

    def to_settings(self) -> dict[str, Any]:
        """What a run must remember, to tell the same command from another."""
        is_file = self.weights is not None and Path(self.weights).is_file()
        return {
            "weights": self.weights,
            "weights_digest": digest(str(self.weights)) if is_file else None,
            "given": self.given,
        }

    def beside(self, stored: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """A run's settings and this request, where they can be compared. Defaults are not compared."""
        given, own = stored.get("given", {}), self.to_settings()
        then = stored["recipe"] | stored["network"] | given | {"weights": stored["weights"]}
        now = asdict(self.recipe) | self.spec.to_dict() | self.given | {"weights": self.weights}
        names = {"name", "weights", *_NETWORK - {"stem", "zero_init_residual"}, *given, *self.given} - {
            "cache_mb"
        }
        if stored.get("weights_digest") and own["weights_digest"]:
            start = "the model that it starts from has"
            then[start], now[start], names = (
                stored["weights_digest"],
                own["weights_digest"],
                names - {"weights"} | {start},
            )
        return then, {name: now.get(name) for name in sorted(names)}


def check_seed(seed: Any) -> None:
    check_number("seed", seed, 0, 2**31 - 1, whole=True)


def teacher_field(teacher: Any, unlabelled: Any) -> dict[str, str | None]:
    """The recipe's field, where these arguments of `train` set it."""
    if not isinstance(teacher, str | os.PathLike | None):
        raise InputError(f"teacher must be {DINOV2.name}, a catalog name, a run folder or a model's file")
    if teacher == "default":
        return {"teacher": "auto"} if unlabelled else {}
    if teacher is not None and str(teacher).lower() != "none":
        return {"teacher": os.fspath(teacher)}
    if unlabelled:
        raise InputError("unlabelled pictures need a teacher to label them; name one, or leave teacher out")
    return {"teacher": None}


def read_request(
    model: Any, weights: Any, recipe: str | Recipe | None, overrides: Mapping[str, Any]
) -> Request:
    network = {name: value for name, value in overrides.items() if name in _NETWORK}
    changes = {name: value for name, value in overrides.items() if name not in (*_NETWORK, *_SCALING)}
    asked = get_recipe(recipe or "finetune")
    spec, weights, base = _starting_point(model or asked.model, weights)
    spec, rule = spec.replace(**network), base.card.resize if base and base.card else None
    if weights == "default" and not changes.get("pretrained", asked.pretrained):
        weights = None
    if checkpoint := find_checkpoint(spec, weights):
        weights, rule = checkpoint.tag, checkpoint.resize
    elif weights == "default":
        if recipe or spec.stem != "cifar":
            raise InputError(f"{no_checkpoint(spec)}; use that, or train from scratch with the recipe tricks")
        weights = None
    elif weights is not None and not (weights := Path(weights).expanduser()).is_file():
        raise InputError(f"the weights file {weights} does not exist")
    if weights is None and not recipe:
        asked = get_recipe("cifar" if spec.stem == "cifar" else "tricks")
    chosen = asked.override(**changes | {"model": name_of(spec) or f"custom_resnet{spec.depth}"})
    if weights is None and (chosen.probe_first or chosen.trained_stages is not None):
        raise InputError(f"the recipe {chosen.name} needs pretrained weights; from scratch, use tricks")
    if "minutes" in changes and changes.keys() & {"epochs", "steps"}:
        raise InputError("minutes sets the run's length; leave out epochs and steps")
    if chosen.epochs == 0 and changes.get("teacher"):
        raise InputError(
            "a head that is fitted in one pass takes no teacher or unlabelled pictures; use finetune"
        )
    if chosen.pixel_mean and "mean" in overrides:
        raise InputError("pixel_mean works out a mean of its own; set pixel_mean=false to give one")
    usual = asdict(RECIPES.get(asked.name, Recipe(asked.name, epochs=1)))
    given = {name: value for name, value in asdict(asked).items() if value != usual[name] and name != "model"}
    given |= {
        name: np.asarray(value).tolist() if name in _SCALING else value for name, value in overrides.items()
    }
    given |= {name: getattr(chosen, name) for name in changes} | (
        {"stem": spec.stem} if isinstance(model, Spec) else {}
    )
    return Request(
        replace(chosen, pretrained=weights is not None), spec, weights and str(weights), rule, given, base
    )


def _starting_point(model: Any, weights: Any) -> tuple[Spec, Any, Base | None]:
    if not isinstance(model, Spec | str | os.PathLike):
        raise InputError(
            "model must be a name, a Spec, a run folder or a .keras file; "
            "a Keras model goes through its own fit"
        )
    if isinstance(model, Spec) or not (is_path(model) or Run(Path(model)).is_run):
        spec, weights = (model, weights) if isinstance(model, Spec) else parse_name(str(model), weights)
        return spec, weights, _ancestor(weights)
    kind, file = locate(model)
    if kind != "keras":
        raise InputError(f"{file} is an exported file, which cannot be trained; give its run folder")
    with reading(file, "Keras"):
        if file.name == RUN_MODEL and Run(file.parent).is_run:
            record, card = Run(file.parent).record, stored_card(file)
            spec = Spec.from_dict(record["settings"]["network"])
        else:
            import_keras()
            from keras_resnet.weights.keras_files import saved_network

            record, (spec, card) = {}, saved_network(file)
    return (
        (spec, file, Base(file, card, record))
        if weights == "default"
        else (spec, weights, _ancestor(weights))
    )


def _ancestor(weights: Any) -> Base | None:
    """A file given as weights gets a new head, but the pictures that it has seen stay seen."""
    if not (is_path(weights) and (file := Path(weights).expanduser()).suffix == ".keras" and file.is_file()):
        return None
    with reading(file, "Keras"):
        card = stored_card(file)
    return Base(file, replace(card, named=False, columns=()), {}) if card else None
