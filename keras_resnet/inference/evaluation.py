"""Scores on labelled pictures that the model did not train on, each beside the trivial answer."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from keras_resnet.data import fingerprints
from keras_resnet.data.examining import examine, groups_of
from keras_resnet.data.matching import aligned
from keras_resnet.data.splits import Dataset, Split, joined
from keras_resnet.errors import InputError
from keras_resnet.inference.classifier import Classifier
from keras_resnet.inference.sources import RUN_MODEL, RUN_SPLIT
from keras_resnet.progress import say, track
from keras_resnet.tasks import Task
from keras_resnet.text import some

_TRAINED = ["train", fingerprints.MAYBE_TRAINED]


class AllTrainedOn(InputError):
    """No picture is left to score."""


@dataclass(frozen=True)
class Evaluation:
    """Each of its `scores` is also an attribute, such as `top1` or `mean_absolute_error`."""

    scores: dict[str, float]
    interval: tuple[float, float]  # 95%, of the first score
    trivial: float  # the first score of the best constant answer
    images: int  # how many were scored
    split: str  # "test", "val", "train" or "all"
    crops: int
    unreadable: tuple[str, ...]  # left out of the scores
    untested: tuple[str, ...]  # the model's labels that no scored picture has
    left_out: dict[str, int]  # how many were not scored because they "trained" or "chose" the model
    scored: dict[str, int]  # and how many such were scored all the same
    by_name: dict[str, float]  # the error of each number, where there are several
    calibration: dict[str, float]  # the `error` and that `by_chance`, or the share `within_interval`
    unknown: float | None  # the share of the pictures that the model calls so

    def __getattr__(self, name: str) -> float:
        try:
            return vars(self)["scores"][name]
        except KeyError:
            raise AttributeError(f"this evaluation has no {name!r}") from None

    def to_dict(self) -> dict[str, Any]:
        return (rest := asdict(self)).pop("scores") | rest


def score_pictures(
    classifier: Classifier, dataset: Dataset, crops: int, split: str | None = None
) -> tuple[Evaluation, Split, np.ndarray]:
    """The evaluation, the pictures that it scored under the model's labels, and the outputs for them."""
    card, task = classifier.card, classifier.card.task
    name, offered = _split_to_score(dataset, split)
    found = examine(offered)
    for picture, reason in found.unreadable.items():
        say(f"Left out: cannot read {picture}: {reason}")
    if not len(found.rows):
        raise InputError(f"none of the {len(offered)} pictures can be read; check the files named above")
    offered = offered.take(found.rows)
    sides = fingerprints.sides(card, found.prints)
    if card.resize.decoding == 1 and not (card.lineage or card.ids):
        sides = _version_1_sides(classifier.file, offered, sides)
    name, chosen = _choose(sides, name, split, whole=list(dataset.splits) == ["train"])
    pictures = aligned(offered.take(np.flatnonzero(chosen)), dataset.classes, card)
    labels = pictures.labels
    outputs, unknown = classifier.outputs(track(iter(pictures.sources), "Scoring", len(pictures)), crops)
    constant = np.broadcast_to(task.constant(labels, outputs.shape[1]), outputs.shape)
    evaluation = Evaluation(
        {metric.key: value for metric, value in task.scores(labels, outputs).items()},
        task.interval(labels, outputs, groups_of(offered, found)[chosen]),
        task.score(labels, constant),
        len(pictures),
        name,
        crops,
        tuple(found.unreadable),
        untested=tuple(compress(card.labels, task.examples(labels, len(card.labels)) == 0)),
        left_out=_roles(sides[~chosen]),
        scored=_roles(sides[chosen]),
        by_name=task.own_scores(labels, outputs, card.labels),
        calibration=task.honesty(labels, outputs),
        unknown=None if unknown is None else float(unknown.mean()),
    )
    return evaluation, pictures, outputs


def _version_1_sides(file: Path | None, pictures: Split, guessed: np.ndarray) -> np.ndarray:
    """Such a card lists only test pictures, but its run folder names them all."""
    if not (file and file.name == RUN_MODEL and (split := file.with_name(RUN_SPLIT)).is_file()):
        say("A version 1 file does not remember its training pictures; for a sure score, give its run.")
        return guessed
    listed = {name: side for side, names in json.loads(split.read_bytes()).items() for name in names}
    named = np.array([listed.get(name, "") for name in pictures.names], "U5")
    renamed = (named[guessed == "test"] != "test").any()
    return guessed if renamed else np.where(guessed == "test", guessed, named)


def _split_to_score(dataset: Dataset, wanted: str | None) -> tuple[str, Split]:
    whole = list(dataset.splits) == ["train"]
    name = wanted or ("all" if whole else dataset.scored_split)
    if name not in (offered := ["all", *(("train", "val", "test") if whole else dataset.splits)]):
        raise InputError(f"the data has no split called {name!r}; it has {', '.join(offered)}")
    return name, joined(list(dataset.splits.values())) if whole or name == "all" else dataset.splits[name]


def _choose(sides: np.ndarray, name: str, wanted: str | None, whole: bool) -> tuple[str, np.ndarray]:
    """What to call the pictures, and which to score, by the side that each was on for the model."""
    trained, chose = np.isin(sides, _TRAINED), sides == "val"
    if wanted == "all" or (name == "train" and not (whole and trained.any())):
        return name, np.ones(len(sides), bool)
    if whole and name in ("train", "val"):
        chosen = trained if name == "train" else chose
    else:
        # Those that chose the model stand in only where there are too few others.
        chosen = ~trained & ~chose if name != "val" or not wanted else ~trained
        chosen = chosen if 2 * chosen.sum() >= chose.sum() or (sides == "test").any() else ~trained
    if not chosen.any():
        cause = "the model has trained on" if name != "val" or trained.all() else "no `val` picture is among"
        raise AllTrainedOn(f"{cause} all {len(sides)} pictures; give others, or score these with --split all")
    return "test" if name == "all" and not chosen.all() else name, chosen


def _roles(sides: np.ndarray) -> dict[str, int]:
    return {"trained": int(np.isin(sides, _TRAINED).sum()), "chose": int((sides == "val").sum())}


def describe(result: Mapping[str, Any], task: Task) -> list[str]:
    """An evaluation's dict in sentences. A version 1 run has only its first line."""
    metric, count = task.metric, result["images"]
    if (score := result[metric.key]) is None:
        return ["The model is untested: there were too few pictures to hold any out. Add more."]
    pictures = f"all {count}" if result["split"] == "all" else f"{count} {result['split']}"
    notes = [f"{result['crops']} crops"] if result["crops"] > 1 else []
    notes += [f"{len(result['unreadable'])} unreadable left out"] if result.get("unreadable") else []
    top5 = f", top-5 {result['top5']:.1%}" if "top5" in result else ""
    lines = [", ".join([f"{metric.title} {metric.show(score)}{top5} on {pictures} pictures", *notes])]
    if "trivial" not in result:
        return lines
    trivial, ends = result["trivial"], result["interval"]
    lines.append(
        f"95% interval {' to '.join(map(metric.show, ends))}; "
        f"always giving one answer scores {metric.show(trivial)}"
    )
    if own := result.get("by_name"):
        lines.append(f"In each one's own units: {', '.join(f'{n} {metric.show(x)}' for n, x in own.items())}")
    if not metric.gain(score, trivial) > 0:
        lines.append("The model does not beat that trivial answer.")
    elif min(metric.gain(end, trivial) for end in ends) <= 0:
        lines.append("These pictures are too few to show that the model beats that trivial answer.")
    if "error" in (honesty := result.get("calibration", {})):
        lines.append(
            f"Calibration error {honesty['error']:.3f}; chance alone would leave {honesty['by_chance']:.3f}"
        )
    elif honesty:
        lines.append(
            f"{honesty['within_interval']:.0%} of the true numbers lie within the model's intervals."
        )
    if result.get("unknown") is not None:
        lines.append(f"The model calls {result['unknown']:.1%} of these pictures unknown.")
    for role, did in (("trained", "it has trained on"), ("chose", "chose the model")):
        if result["left_out"][role]:
            lines.append(f"Left out: {result['left_out'][role]} pictures that {did}.")
        if result["scored"][role]:
            lines.append(f"The score is hopeful: it counts {result['scored'][role]} pictures that {did}.")
    if fresh := result.get("without_near_copies"):
        rest = (
            f"; the other {fresh['images']} score {metric.show(fresh[metric.key])}"
            if fresh[metric.key] is not None
            else ""
        )
        lines.append(
            f"{count - fresh['images']} of them share a group or a near-copy with a training picture{rest}."
        )
    if result["untested"]:
        lines.append(f"Untested, as no scored picture has them: {some(result['untested'])}.")
    return lines
