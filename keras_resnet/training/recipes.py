"""Recipes, as data. Any field can be overridden."""

import math
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from typing import Any, get_args

from keras_resnet.data.augment import AUGMENTATIONS
from keras_resnet.errors import InputError, check_choice, check_number
from keras_resnet.tasks import Task


@dataclass(frozen=True)
class Recipe:
    """How to train. docs/training.md describes each field."""

    name: str
    model: str = "resnet18"
    pretrained: bool = False
    # Length
    epochs: int | None = None
    steps: int | None = None
    minutes: float | None = None
    min_epoch_steps: int = 0
    batch_size: int = 128
    batch_per_device: bool = False
    # Update
    optimizer: str = "sgd"
    learning_rate: float = 0.1
    relative_rate: bool = False
    full_rate_pictures: int = 0
    momentum: float = 0.9
    nesterov: bool = False
    weight_decay: float = 1e-4
    decay_norms_and_biases: bool = True
    label_smoothing: float = 0.0
    # Schedule. Its points are fractions of the run, so they move when the run is shortened.
    schedule: str = "step"
    decay_at: tuple[float, ...] = (0.5, 0.75)
    decay_factor: float = 0.1
    patience: float = 0.04
    warmup: float = 0.0
    slow_start_depth: int | None = None
    # Pictures
    image_size: int | None = None
    aspect: float | None = 1.0
    whole_picture: bool = False
    early_scale: float = 1.0
    early_share: float = 0.0
    augment: str = "auto"
    flip: bool | None = True  # this and the next two are found from the data where they are None
    turns: int | None = 1
    lighting: float | None = 0.0
    mixup: float = 0.0
    balance: float | None = 0.0
    val_share: float = 0.0
    calibrate: bool = True
    last_pass: float = 0.05
    fewest_test: int = 0
    fewest_to_choose: int = 0
    test_crops: int = 1
    cache_mb: int = 512
    # Network
    pixel_mean: bool = False
    zero_gamma: bool = False
    probe_first: bool = False
    pull_back: bool | None = False
    trained_stages: int | None = None
    norm: str = "batch"
    precision: str = "auto"
    teacher: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.decay_at, tuple):
            points = self.decay_at if isinstance(self.decay_at, list) else [self.decay_at]
            object.__setattr__(self, "decay_at", tuple(points))
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in _CHOICES:
                check_choice(field.name, value, _CHOICES[field.name])
            elif value is None and type(None) in get_args(field.type):
                continue
            elif field.type in (bool, bool | None):
                check_choice(field.name, value, (True, False))
            elif field.type not in (str, str | None):
                _check_number(field.name, value, whole=field.type in (int, int | None))
        if (self.epochs is None) == (self.steps is None):
            raise InputError("give the run's length as epochs or as steps, one of the two")
        if self.epochs == 0 and self.minutes:
            raise InputError("a head that is fitted in one pass takes no minutes; use finetune")
        if self.epochs == 0 and not self.probe_first:
            raise InputError("epochs=0 would train nothing; give 1 or more")

    @property
    def leaves_open(self) -> bool:
        """Whether the pictures have yet to decide something."""
        return None in (self.flip, self.turns, self.lighting) or "auto" in (self.augment, self.teacher)

    @property
    def batching(self) -> dict[str, Any]:
        """The fields that `TrainingBatches` takes. What is still open is left off."""
        varied = {"flip": bool(self.flip), "turns": self.turns or 1, "lighting": self.lighting or 0.0}
        drawn = {"batch_size": self.batch_size, "mixup": self.mixup, "balance": self.balance or 0.0}
        return varied | drawn | {"augment": "whole" if self.augment == "auto" else self.augment}

    def for_task(self, task: Task) -> "Recipe":
        """With the task's own choices, where the recipe leaves them open."""
        own: dict[str, Any] = {"balance": task.balance, "pull_back": task.pull_back}
        return replace(self, **{name: value for name, value in own.items() if getattr(self, name) is None})

    def override(self, **changes: Any) -> "Recipe":
        """A new length replaces the old one, and a new batch size scales the rate and the steps with it."""
        known = [field.name for field in fields(self)]
        for name in changes.keys() - set(known):
            near = get_close_matches(name, known, n=1)
            hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(known)}"
            raise InputError(f"a recipe has no field {name!r}; {hint}")
        implied: dict[str, Any] = {}
        if "batch_size" in changes:
            _check_number("batch_size", changes["batch_size"], whole=True)
            growth = changes["batch_size"] / self.batch_size
            implied["learning_rate"] = self.learning_rate * growth ** (1 if self.optimizer == "sgd" else 0.5)
            implied["steps"] = self.steps and max(round(self.steps / growth), 1)
            implied["batch_per_device"] = False
        if "learning_rate" in changes:
            implied["full_rate_pictures"] = 0
        if changes.keys() & {"epochs", "steps"}:
            implied |= {"epochs": None, "steps": None}
        return replace(self, **implied | changes)


_CHOICES: dict[str, tuple[Any, ...]] = {
    "optimizer": ("sgd", "adamw", "muon"),
    "schedule": ("step", "plateau", "cosine"),
    "augment": ("auto", *AUGMENTATIONS),
    "turns": (None, 1, 2, 4),
    "test_crops": (1, 10),
    "norm": ("batch", "frozen", "sync", "group"),
    "precision": ("auto", "float32", "mixed_bfloat16", "mixed_float16"),
}
_POSITIVE = {"steps", "batch_size", "learning_rate", "early_scale", "decay_factor", "patience"}
_POSITIVE |= {"aspect", "minutes"}
_UNDER_ONE = {
    "label_smoothing",
    "momentum",
}  # at 1 the labels, or every gradient but the first, count for nothing
SMALLEST_SIDE = 4
_UNBOUNDED = {"learning_rate", "weight_decay", "mixup", "aspect", "minutes"}


def _check_number(name: str, value: Any, whole: bool) -> None:
    most = math.inf if whole or name in _UNBOUNDED else 0.5 if name == "val_share" else 1
    ends = ("(" if name in _POSITIVE else "[") + (")" if name in _UNDER_ONE else "]")
    for number in value if name == "decay_at" else [value]:
        check_number(name, number, SMALLEST_SIDE if name == "image_size" else 0, most, whole=whole, ends=ends)


_FINETUNE = Recipe(
    "finetune",
    pretrained=True,
    epochs=10,
    min_epoch_steps=16,
    batch_size=16,
    batch_per_device=True,
    optimizer="muon",
    learning_rate=0.015,
    relative_rate=True,
    full_rate_pictures=400,
    weight_decay=0.0,
    decay_norms_and_biases=False,
    label_smoothing=0.1,
    schedule="cosine",
    warmup=0.1,
    aspect=None,
    whole_picture=True,
    early_scale=0.72,
    early_share=0.7,
    flip=None,
    turns=None,
    lighting=None,
    balance=None,
    last_pass=0.3,
    fewest_test=24,
    fewest_to_choose=200,
    probe_first=True,
    pull_back=None,
    trained_stages=4,
    norm="frozen",
)

RECIPES = {
    recipe.name: recipe
    for recipe in (
        _FINETUNE,
        _FINETUNE.override(name="probe", epochs=0, trained_stages=0, balance=1.0),
        Recipe(
            "cifar",
            model="resnet20",
            steps=64_000,
            slow_start_depth=44,  # the paper says 110, but from 44 the first full steps kill many features
            image_size=32,
            augment="pad_crop",
            pixel_mean=True,
        ),
        Recipe(
            "imagenet",
            model="resnet50",
            steps=600_000,
            batch_size=256,
            schedule="plateau",
            decay_at=(0.3, 0.6, 0.9),
            image_size=224,
            augment="scale_jitter",
            val_share=0.02,
            test_crops=10,
        ),
        Recipe(
            "tricks",
            model="resnet50d",
            epochs=200,
            batch_size=128,
            batch_per_device=True,
            learning_rate=0.05,
            nesterov=True,
            decay_norms_and_biases=False,
            label_smoothing=0.1,
            schedule="cosine",
            warmup=0.025,
            mixup=0.2,
            zero_gamma=True,
        ),
    )
}


def get_recipe(recipe: "str | Recipe") -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    check_choice("recipe", recipe, RECIPES)
    return RECIPES[recipe]
