"""`train`: from pictures to a finished run folder."""

import textwrap
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from keras_resnet.card import Card
from keras_resnet.data.datasets import Data
from keras_resnet.data.preparation import PreparedData, prepare_data
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.lineage import Lineage
from keras_resnet.models.spec import Spec
from keras_resnet.progress import say
from keras_resnet.tasks import Task
from keras_resnet.text import some
from keras_resnet.training import continuing
from keras_resnet.training.devices import Devices, find_devices, prefer_fast_kernels
from keras_resnet.training.plan import Plan, make_plan, stored_plan
from keras_resnet.training.recipes import Recipe
from keras_resnet.training.records import data_record, write_beginning, write_ending
from keras_resnet.training.request import check_seed, read_request
from keras_resnet.training.run import Run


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
        tensorboard: Also write TensorBoard's logs into the run folder.
        **overrides: `mean`, `std`, or any field of the recipe or of the network's `Spec`, such as `epochs`.
    """
    check_seed(seed)
    run = Run(Path(out))
    run.check_usable()
    request = read_request(model, weights, recipe, overrides)
    if stored := run.stored_settings("train"):
        then, now = request.beside(stored)
        run.check_same(then | {"seed": stored["seed"]}, now | {"seed": seed})
    prefer_fast_kernels()
    # A version 1 run knew nothing of its base's labels and pictures, and must go on as it began.
    base = request.base.card if request.base and (not stored or "given" in stored) else None
    dataset, continues = continuing.open_for(base, data, task=task, target=target, images=images)
    if not dataset.task.trainable:
        raise InputError(f"train makes no {dataset.task.name} model; choose single, multilabel or regression")
    val_share = stored["recipe"]["val_share"] if stored else request.recipe.val_share
    found = prepare_data(
        dataset, val_share, seed, base if continues or not base else replace(base, labels=())
    )
    devices = find_devices()
    with run.locked() if devices.writes else nullcontext():
        if stored := run.stored_settings("train"):
            run.check_same({"task": run.task.name}, {"task": dataset.task.name})
            run.check_same_data(found.fingerprint)
            if run.finished:
                say(f"{run} is already finished.")
                return run
            plan = stored_plan(stored, request, found)
        else:
            plan = make_plan(
                continuing.careful(request, found) if continues else request, found, seed, devices.count
            )
        _announce(plan, found, devices)

        from keras_resnet.training.trainer import Trainer

        fitted = found.dataset.task.fitted_to(found.dataset.train.labels)
        dataset = found.dataset.with_task(
            base.task if base and continues and base.labels == dataset.classes else fitted
        )
        card = Card(dataset.classes, plan.rule, task=dataset.task, columns=dataset.columns)
        card = replace(
            card,
            lineage=found.lineage(base.lineage if base else Lineage()),
            ids=base.ids if base and continues else (),
        )
        trainer = Trainer(run, plan, dataset, card, devices, tensorboard, request.scaling, continues)
        record = {"settings": plan.to_settings() | request.to_settings(), "data": data_record(found, data)}
        if devices.writes:
            write_beginning(run, record, card, dataset)
        state = trainer.fit()
        if devices.writes:
            best = trainer.product if trainer.is_best else run.load_model()
            write_ending(run, record, best, card, dataset, state.history, state.best_epoch or 0)
    return run


def _announce(plan: Plan, found: PreparedData, devices: Devices) -> None:
    if not devices.writes:
        return
    dataset = found.dataset
    say(f"{len(dataset.classes)} {dataset.task.names_title}: {some(dataset.classes, 30)}.")
    say(f"Pictures: {', '.join(f'{len(split)} {name}' for name, split in dataset.splits.items())}.")
    start = f"weights {plan.weights}" if plan.weights else "scratch"
    work = f"{plan.steps} steps" if plan.steps else "one pass to fit the head,"
    say(f"{plan.recipe.model} from {start}: {work} on {devices.count} {devices.kind.upper()}.")
    fields = " ".join(f"{k}={str(v).replace(' ', '')}" for k, v in asdict(plan.recipe).items() if k != "name")
    for line in textwrap.wrap(f"Recipe {plan.recipe.name}: {fields}", 100, subsequent_indent="  "):
        say(line)
