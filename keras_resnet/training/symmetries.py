"""Which changes to a picture leave its target alone.

If a regression predicts unchanged pictures worse for having also learned from changed ones, the change
destroys something that matters.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from keras_resnet.data.augment import AUGMENTATIONS, relit
from keras_resnet.progress import say
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.training.recipes import Recipe
from keras_resnet.training.trials import Trials

LIGHTING = 0.2
HARMLESS = 0.07  # this much more squared error, as a share, is no harm
HARM_TO_ONE = 0.15  # nor is this much more for a single class, tag or number
HELPFUL = -0.02

Change = Callable[[np.ndarray, list[float]], np.ndarray]


def with_augmentation(recipe: Recipe, trials: Trials, rule: ResizeRule, seed: int) -> Recipe:
    """The recipe, with each augmentation that it leaves open turned on or off."""
    draws = np.random.default_rng(seed).random((len(trials.images), 4)).tolist()

    def allowed(title: str, change: Change, most_harm: float = HARMLESS, turning: bool = False) -> bool:
        if not trials.possible:
            say(f"{title}: off, as the pictures are too few to show that it is safe.")
            return False
        changed = trials.features_of(np.stack(list(map(change, trials.images, draws))))
        before = trials.own_errors
        # Pretrained features know upright things best, and learning the other ways up would use up the run.
        if turning and (alone := harm(before, trials.errors(changed))[0]) > HARMLESS:
            say(f"{title}: off; in a trial, turned pictures had {alone:.0%} more error than upright ones.")
            return False
        overall, one_suffers = harm(before, trials.errors(trials.features, changed))
        safe = overall <= most_harm and not one_suffers
        if one_suffers and overall <= most_harm:
            say(f"{title}: off; in a trial it hurt one of the outputs.")
        else:
            needed = (
                f"a fall of {-most_harm:.0%} is needed" if most_harm < 0 else f"up to {most_harm:+.0%} passes"
            )
            verdict = "on" if safe else "off"
            say(f"{title}: {verdict}; in a trial the error changed by {overall:+z.0%} ({needed}).")
        return safe

    found: dict[str, Any] = {}
    if recipe.flip is None:
        found["flip"] = allowed("Mirroring (flip)", lambda image, _: image[:, ::-1])
    if recipe.turns is None:
        halves = allowed("Half turns (turns)", lambda image, _: image[::-1, ::-1], turning=True)
        found["turns"] = 2 if halves else 1
        if found["turns"] == 2 and rule.size[0] == rule.size[1]:
            quarters = allowed("Quarter turns (turns)", lambda image, _: np.rot90(image), turning=True)
            found["turns"] = 4 if quarters else 2
    if recipe.lighting is None:
        found["lighting"] = LIGHTING * allowed(
            "Lighting changes (lighting)", lambda image, own: relit(image, LIGHTING, own[:2])
        )
    if recipe.augment == "auto":
        # A linear fit hardly sees a small defect, so cutting the picture must show that it helps.
        zoom = AUGMENTATIONS["zoom"].vary
        helps = allowed("Zooming in (augment)", lambda image, own: zoom(image, rule, own), HELPFUL)
        found["augment"] = "zoom" if helps else "whole"
    return replace(recipe, **found)


def harm(before: np.ndarray, after: np.ndarray) -> tuple[float, bool]:
    """The share by which the errors rise, and whether those of one output surely rise by much."""
    usual, rise = before.mean(axis=0) + 1e-9, after - before
    surely = rise.mean(axis=0) - 2 * rise.std(axis=0) / np.sqrt(len(rise))
    return float(rise.mean() / usual.mean()), bool((surely > HARM_TO_ONE * usual).any())
