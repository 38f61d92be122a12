"""`train`: from pictures to a finished run folder."""

import textwrap
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from keras_resnet.card import Card
from keras_resnet.compression import Goal, compress
from keras_resnet.data.datasets import Data
from keras_resnet.data.findings import warnings_about
from keras_resnet.data.fingerprints import extended
from keras_resnet.data.preparation import PreparedData, find_unlabelled, prepare_data
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.inference.classifier import Classifier
from keras_resnet.lineage import Lineage
from keras_resnet.models.spec import Spec
from keras_resnet.progress import say
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks import Task
from keras_resnet.text import some
from keras_resnet.training import continuing
from keras_resnet.training.devices import Devices, find_devices, prefer_fast_kernels
from keras_resnet.training.plan import Plan, make_plan, stored_plan
from keras_resnet.training.recipes import Recipe
from keras_resnet.training.records import data_record, write_beginning, write_ending
from keras_resnet.training.request import check_seed, read_request, teacher_field
from keras_resnet.training.run import Run

_UNLABELLED = "the unlabelled folder"
_BUDGET = ("latency_ms", "size_mb", "memory_kb", "max_loss", "format", "threads")
ORIGINALS_SHARE = 0.25  # of the minutes


def train(
    data: Data,
    model: StrPath | Spec | None = None,
    out: StrPath = "runs/latest",
    *,
    weights: StrPath | None = "default",
    recipe: str | Recipe | None = None,
    seed: int = 0,
    task: str | Task | None = None,
    target: str | Sequence[str] = (),
    images: StrPath | None = None,
    teacher: StrPath | None = "default",
    unlabelled: StrPath | None = None,
    latency_ms: float | None = None,
    size_mb: float | None = None,
    memory_kb: float | None = None,
    max_loss: float | None = None,
    format: str | None = None,
    threads: int | None = None,
    tensorboard: bool = False,
    **overrides: Any,
) -> Run:
    """Train a model into the run folder `out`. Calling it again resumes, or returns the finished run.

    Args:
        data: A folder, a table, "tfds:NAME", `(pictures, labels)` or a dict of such pairs by split.
        model: A catalog name, a `Spec`, or a run or `.keras` file to start from. By default the recipe's.
        weights: A checkpoint's tag, a file or None. By default ImageNet's, if the recipe fine-tunes.
        recipe: "finetune" (the default with weights), "probe", "cifar", "imagenet", "tricks" or a `Recipe`.
        seed: Decides the split, the first weights, the order and the augmentation.
        task: "single", "multilabel" or "regression", where the targets do not say.
        target: A table's target columns. By default all that are not ids.
        images: The folder of a table's pictures. By default the table's own.
        teacher: "dinov2-small", any MODEL, or None. By default DINOv2, for unlabelled pictures.
        unlabelled: A folder of more pictures, which the teacher labels.
        latency_ms, size_mb, memory_kb, max_loss, format, threads: A budget for the int8 file, as in
            `compress`, which then makes the model from a first one that is kept in `out`/original.
        tensorboard: Also write TensorBoard's logs into the run folder.
        **overrides: `mean`, `std`, or any field of the recipe or of the network's `Spec`, such as `epochs`
            or `minutes`.
    """
    arguments, began = dict(locals()), time.monotonic()
    check_seed(seed)
    run = Run(Path(out))
    run.check_usable()
    if budget := {name: value for name in _BUDGET if (value := arguments.pop(name)) is not None}:
        return _within(budget, run, arguments.pop("overrides") | arguments)
    request = read_request(model, weights, recipe, overrides | teacher_field(teacher, unlabelled))
    if stored := run.stored_settings("train"):
        then, now = request.beside(stored)
        run.check_same(then | {"seed": stored["seed"]}, now | {"seed": seed})
    prefer_fast_kernels()
    # A version 1 run knew nothing of its base's labels and pictures, and must go on as it began.
    version_1 = bool(stored and "given" not in stored)
    base = request.base.card if request.base and not version_1 else None
    dataset, continues = continuing.open_for(base, data, task=task, target=target, images=images)
    if not dataset.task.trainable:
        raise InputError(f"train makes no {dataset.task.name} model; choose single, multilabel or regression")
    splitting = Recipe(**stored["recipe"]) if stored else request.recipe
    known = base if continues or not base else replace(base, labels=())
    trained_teacher = Classifier(request.teacher_model) if request.teacher_model else None
    if trained_teacher:
        known = _knowing_too(known, trained_teacher.card)
    # Version 1 kept only exact copies together, and its runs need their split again.
    found = prepare_data(
        dataset, splitting.val_share, seed, known, splitting.fewest_test, by_looks=not version_1
    )
    lineage, extra, settings = (
        found.lineage(known.lineage if known else Lineage()),
        None,
        request.to_settings(),
    )
    if unlabelled:
        extra, prints = find_unlabelled(unlabelled, found, Card((), ResizeRule(), lineage=lineage), seed)
        lineage = extended(lineage, {"train": extra}, {"train": prints})
        settings[_UNLABELLED] = prints.digest
    devices = find_devices()
    with run.locked() if devices.writes else nullcontext():
        if stored := run.stored_settings("train"):
            run.check_same({"task": run.task.name}, {"task": dataset.task.name})
            run.check_same(stored, {_UNLABELLED: settings.get(_UNLABELLED)})
            run.check_same_data(found.fingerprint)
            if run.finished:
                say(f"{run} is already finished.")
                return run
            plan = stored_plan(stored, request, found)
        else:
            plan = make_plan(
                continuing.careful(request, found) if continues else request,
                found,
                seed,
                devices.count,
                continues,
            )
        _announce_data(found, plan, devices)

        from keras_resnet.training.trainer import Trainer

        fitted = found.dataset.task.fitted_to(found.dataset.train.labels)
        dataset = found.dataset.with_task(
            base.task if base and continues and base.labels == dataset.classes else fitted
        )
        card = Card(dataset.classes, plan.rule, task=dataset.task, columns=dataset.columns)
        card = replace(card, lineage=lineage, ids=base.ids if base and continues else ())
        trainer = Trainer(
            run, plan, dataset, card, devices, tensorboard, request.scaling, continues, found.trained_before
        )
        trainer.settle(trained_teacher, extra)
        if not stored:
            trainer.set_length(plan.recipe.minutes and began + 60 * plan.recipe.minutes)
        plan = trainer.plan
        _announce(plan, devices)
        record = {"settings": plan.to_settings() | settings, "data": data_record(found, data)}
        if devices.writes:
            write_beginning(run, record, card, dataset)
        state = trainer.fit()
        if devices.writes:
            best, card = trainer.finish(base if continues else None)
            write_ending(run, record, best, card, dataset, state.history, state.best_epoch or 0)
    return run


def _within(budget: dict[str, Any], run: Run, arguments: dict[str, Any]) -> Run:
    """Both steps resume, and neither is done twice."""
    if not budget.keys() - {"format", "threads"}:
        raise InputError(f"{min(budget)} is for a budget; also give --latency-ms, --size-mb or --memory-kb")
    minutes = arguments.get("minutes")
    Goal.asked(**budget, minutes=minutes)  # refuse now what `compress` would refuse after the training
    run.stored_settings("compress")
    own: dict[str, Any] = {"minutes": minutes * ORIGINALS_SHARE} if minutes else {}
    share = f", in {own['minutes']:g} of the {minutes:g} minutes" if own else ""
    say(f"First training {run.original}{share}.")
    original = train(**{**arguments, **own, "out": run.original})
    say(f"Now making {original} meet the budget.")
    shared = {name: arguments[name] for name in ("data", "unlabelled", "images", "seed")}
    return compress(original, out=run, minutes=minutes and minutes - own["minutes"], **budget | shared)


def _knowing_too(card: Card | None, teacher: Card) -> Card:
    """A picture that the teacher has trained on is no test of its student."""
    card = card or Card((), teacher.resize)
    return replace(card, lineage=teacher.lineage + card.lineage, held_out=card.held_out + teacher.held_out)


def _announce_data(found: PreparedData, plan: Plan, devices: Devices) -> None:
    if not devices.writes:
        return
    dataset = found.dataset
    say(f"{len(dataset.classes)} {dataset.task.names_title}: {some(dataset.classes, 30)}.")
    say(f"Pictures: {', '.join(f'{len(split)} {name}' for name, split in dataset.splits.items())}.")
    for line in warnings_about(found):
        say(line)
    seen = "Each is stretched whole" if plan.rule.stretch else "The centre of each is scaled"
    usual = f"; their usual shape is {found.usual_aspect:.2g} to 1" * (round(found.usual_aspect, 1) != 1)
    say(f"{seen} to {plan.rule.size[1]} × {plan.rule.size[0]}{usual}.")


def _announce(plan: Plan, devices: Devices) -> None:
    if not devices.writes:
        return
    start = f"weights {plan.weights}" if plan.weights else "scratch"
    work = f"{plan.steps} steps" if plan.steps else "one pass to fit the head,"
    say(f"{plan.recipe.model} from {start}: {work} on {devices.count} {devices.kind.upper()}.")
    fields = " ".join(f"{k}={str(v).replace(' ', '')}" for k, v in asdict(plan.recipe).items() if k != "name")
    for line in textwrap.wrap(f"Recipe {plan.recipe.name}: {fields}", 100, subsequent_indent="  "):
        say(line)
