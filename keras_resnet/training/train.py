"""`train`: from pictures to a finished run folder."""

import os
import textwrap
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_resnet.card import LABELS_FILE, Card, labels_text
from keras_resnet.data.datasets import Data, open_dataset
from keras_resnet.data.survey import Survey, survey
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath, write_json, write_text
from keras_resnet.models.spec import Spec
from keras_resnet.progress import say, track
from keras_resnet.training.devices import Devices, find_devices, prefer_fast_kernels
from keras_resnet.training.plan import Plan, make_plan, read_request
from keras_resnet.training.recipes import Recipe
from keras_resnet.training.run import History, Run

if TYPE_CHECKING:
    from keras_resnet.training.fitting import Fitting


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
    if not isinstance(seed, int) or not 0 <= seed < 2**31:
        raise InputError(f"seed={seed!r} must be a whole number from 0 to {2**31 - 1}")
    run = Run(Path(out).expanduser())
    run.check_usable()
    request = read_request(model, weights, recipe, overrides)
    prefer_fast_kernels()
    found = survey(open_dataset(data), request.recipe.val_share, seed)
    devices = find_devices()
    plan = make_plan(request, found, seed, devices.count)
    record = _record(plan, found, data)
    with run.locked() if devices.writes else nullcontext():
        run.check_same(record)
        if run.finished:
            say(f"{run} is already finished.")
            return run
        _announce(plan, found, devices)

        from keras_resnet.training.fitting import Fitting

        card = Card(found.dataset.classes, plan.rule, held_out=found.held_out)
        fitting = Fitting(run, plan, found.dataset, card, devices, tensorboard)
        if devices.writes:
            run.write_record(record)
            write_text(run.path / LABELS_FILE, labels_text(card))
            write_json(run.path / "split.json", {n: list(s.names) for n, s in found.dataset.splits.items()})
        standing = fitting.fit()
        if devices.writes:
            _finish(fitting, record, standing.history, standing.best_epoch or 0)
    return run


def _record(plan: Plan, found: Survey, data: Data) -> dict[str, Any]:
    settings = {"recipe": asdict(plan.recipe), "network": plan.spec.to_dict(), "weights": plan.weights}
    return {
        "settings": settings | {"seed": plan.seed, "total_steps": plan.steps},
        "data": {
            "source": os.fspath(data) if isinstance(data, str | os.PathLike) else "arrays",
            "classes": found.dataset.classes,
            "pictures": {name: len(split) for name, split in found.dataset.splits.items()},
            "unreadable_count": len(found.unreadable),
            "unreadable": found.unreadable,
            "in_two_splits": found.in_two_splits,
            "fingerprint": found.fingerprint,
        },
    }


def _announce(plan: Plan, found: Survey, devices: Devices) -> None:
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


def _finish(fitting: "Fitting", record: dict[str, Any], history: History, epoch: int) -> None:
    from keras_resnet.inference.classifier import Classifier
    from keras_resnet.inference.runtimes import KerasRuntime
    from keras_resnet.training.fitting import scores_of
    from keras_resnet.training.report import write_report

    run, card, crops, splits = fitting.run, fitting.card, fitting.recipe.test_crops, fitting.data.splits
    model = fitting.product if fitting.is_best else run.load_model()
    name = fitting.data.scored_split
    split = splits[name]
    scored = Classifier(KerasRuntime(model, card)).probabilities(
        track(split.sources, "Scoring", len(split)), crops
    )
    record["result"] = {
        "top1": scores_of(scored, split.labels)["accuracy"],
        "images": len(split),
        "split": name,
        "crops": crops,
        "epoch": epoch,
        "split_chose_the_epoch": name == "val" and len(history) > 1,
    }
    report = run.path / "report.html"
    write_report(
        report, model=model, card=card, split=split, probabilities=scored, history=history, record=record
    )
    run.write_record(record)  # last, because a record with a result marks the run as finished
    run.checkpoint.unlink(missing_ok=True)
