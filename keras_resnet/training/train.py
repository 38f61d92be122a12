"""`train`: from pictures to a finished run folder."""

import textwrap
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from keras_resnet.card import Card
from keras_resnet.data.datasets import Data, open_dataset
from keras_resnet.data.preparation import PreparedData, prepare_data
from keras_resnet.files import StrPath
from keras_resnet.models.spec import Spec
from keras_resnet.progress import say
from keras_resnet.training.devices import Devices, find_devices, prefer_fast_kernels
from keras_resnet.training.plan import Plan, check_seed, make_plan, read_request
from keras_resnet.training.recipes import Recipe
from keras_resnet.training.records import data_record, write_beginning, write_ending
from keras_resnet.training.run import Run


def train(
    data: Data,
    model: StrPath | Spec | None = None,
    out: StrPath = "runs/latest",
    *,
    weights: StrPath | None = "default",
    recipe: str | Recipe | None = None,
    seed: int = 0,
    tensorboard: bool = False,
    **overrides: Any,
) -> Run:
    """Train a classifier into the run folder `out`. Calling it again resumes, or returns the finished run.

    Args:
        data: A folder, "tfds:NAME", `(pictures, labels)` or a dict of such pairs by split.
        model: A catalog name, a `Spec` or a run to start from. By default the recipe's.
        weights: A checkpoint's tag, a file or None. By default ImageNet's, if the recipe fine-tunes.
        recipe: "finetune" (the default with weights), "probe", "cifar", "imagenet", "tricks" or a `Recipe`.
        seed: Decides the split, the first weights, the order and the augmentation.
        tensorboard: Also write TensorBoard's logs into the run folder.
        **overrides: Any field of the recipe or of the network's `Spec`, such as `epochs` or `variant`.
    """
    check_seed(seed)
    run = Run(Path(out).expanduser())
    run.check_usable()
    request = read_request(model, weights, recipe, overrides)
    prefer_fast_kernels()
    found = prepare_data(open_dataset(data), request.recipe.val_share, seed)
    devices = find_devices()
    plan = make_plan(request, found, seed, devices.count)
    settings = {"recipe": asdict(plan.recipe), "network": plan.spec.to_dict(), "weights": plan.weights}
    record = {
        "settings": settings | {"seed": seed, "total_steps": plan.steps},
        "data": data_record(found, data),
    }
    with run.locked() if devices.writes else nullcontext():
        run.check_same(record)
        if run.finished:
            say(f"{run} is already finished.")
            return run
        _announce(plan, found, devices)

        from keras_resnet.training.trainer import Trainer

        card = Card(found.dataset.classes, plan.rule, held_out=found.held_out)
        trainer = Trainer(run, plan, found.dataset, card, devices, tensorboard)
        if devices.writes:
            write_beginning(run, record, card, found.dataset)
        state = trainer.fit()
        if devices.writes:
            best = trainer.product if trainer.is_best else run.load_model()
            write_ending(run, record, best, card, found.dataset, state.history, state.best_epoch or 0)
    return run


def _announce(plan: Plan, found: PreparedData, devices: Devices) -> None:
    if not devices.writes:
        return
    counts = ", ".join(f"{len(split)} {name}" for name, split in sorted(found.dataset.splits.items()))
    say(f"{len(found.dataset.classes)} classes; pictures: {counts}.")
    start = f"weights {plan.weights}" if plan.weights else "scratch"
    work = f"{plan.steps} steps" if plan.steps else "one pass to fit the head,"
    say(f"{plan.recipe.model} from {start}: {work} on {devices.count} {devices.kind.upper()}.")
    fields = " ".join(f"{k}={str(v).replace(' ', '')}" for k, v in asdict(plan.recipe).items() if k != "name")
    for line in textwrap.wrap(f"Recipe {plan.recipe.name}: {fields}", 100, subsequent_indent="  "):
        say(line)
