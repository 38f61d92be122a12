"""From the user's model and pictures, through the search, to a finished run folder."""

import os
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from keras_resnet.card import Card
from keras_resnet.compression.goal import MEGABYTE, Goal
from keras_resnet.compression.int8_files import UNCHECKED, Int8Files
from keras_resnet.compression.network import Network, read_network
from keras_resnet.compression.pictures import labelled_by, train_val_test
from keras_resnet.compression.search import Search, Trial
from keras_resnet.compression.teaching import DISTILLING, Distiller
from keras_resnet.data.augment import AUGMENTATIONS
from keras_resnet.data.datasets import Data, open_dataset
from keras_resnet.data.fingerprints import digest, extended
from keras_resnet.data.preparation import find_unlabelled
from keras_resnet.data.splits import Split, joined
from keras_resnet.export import ExportedFile, ExportError
from keras_resnet.export.runs import keep_measured
from keras_resnet.inference.classifier import Classifier
from keras_resnet.inference.runtimes import KerasRuntime
from keras_resnet.inference.saving import save_model
from keras_resnet.inference.sources import RUN_MODEL, load_keras, locate
from keras_resnet.progress import say
from keras_resnet.training.calibration import calibrate
from keras_resnet.training.devices import find_devices
from keras_resnet.training.recipes import Recipe
from keras_resnet.training.records import data_record, write_beginning, write_ending
from keras_resnet.training.run import Run
from keras_resnet.weights.cards import attach_card


def compress_into(
    model: Any, data: Data, run: Run, goal: Goal, unlabelled: Any, images: Any, seed: int
) -> None:
    original = KerasRuntime(*load_keras(model))
    if original.resize is None:
        read_network(original.model, None)  # which says why it cannot be cut
    classifier = Classifier(original)
    network = read_network(original.model, original.resize, classifier.card.task)
    recipe, split_seed = _recipe_for(model)
    found = train_val_test(
        open_dataset(data, classifier.card, images=images), classifier.card, recipe.val_share or 0, split_seed
    )
    if classifier.card.lineage and not found.trained_before.any():
        say(
            "None of the model's training pictures is here. If these are edited copies, "
            "its score will be too high."
        )
    card = replace(
        classifier.card,
        lineage=found.lineage(classifier.card.lineage),
        held_out=(),
        logits=False,
    )
    asked = asdict(goal) | {"seed": seed, "the model": _digest(network), "the unlabelled folder": None}
    if unlabelled:
        extra, prints = find_unlabelled(unlabelled, found, card, seed)
        asked["the unlabelled folder"] = prints.digest
        card = replace(card, lineage=extended(card.lineage, {"train": extra}, {"train": prints}))
    source = os.fspath(model) if isinstance(model, str | os.PathLike) else original.name
    record: dict[str, Any] = {
        "settings": {"recipe": asdict(recipe), "weights": source, "seed": split_seed, "compress": asked},
        "data": data_record(found, data),
    }
    with run.locked():
        if stored := run.stored_settings("compress"):
            run.check_same(stored["compress"], asked)
            run.check_same_data(found.fingerprint)
        if run.finished:
            say(f"{run} is already finished.")
            return
        write_beginning(run, record, card, found.dataset)
        train, val, test = (found.dataset.splits[name] for name in ("train", "val", "test"))
        say(f"Pictures: {len(train)} to train on, {len(val)} to choose by, {len(test)} for the final figure.")
        train = joined([train, labelled_by(classifier, extra)]) if unlabelled else train
        record["data"]["unlabelled"] = added = len(train) - len(found.dataset.train)
        if unlabelled:
            say(f"Also training on {added} unlabelled pictures.")
        files = Int8Files(network, found.dataset, card, goal, run.search)
        distiller = Distiller(network, train, recipe, seed, find_devices(), run.search, goal.minutes)
        search = Search(distiller, files, goal, run.search)
        best = search.best()

        say("Scoring and timing the result.")
        smaller = search.network_of(best)
        record["settings"] |= {"network": smaller.spec.to_dict(), "total_steps": best.steps}
        product = smaller.build()
        if best is not search.original:
            card = calibrate(product, replace(card, resize=smaller.rule), found.dataset, None)
        card, file, fault = _final_file(product, card, best, files, goal)
        save_model(product, run.path / RUN_MODEL, card)
        record["compression"] = _verdict(best, file.path, search, goal, test)
        if fault:
            record["compression"]["missed"].append(fault)
        else:
            record["compression"]["file"] = keep_measured(file, run.path, integer_only=bool(goal.memory_kb))
        history = Run(run.search / best.name).history if best.steps else []
        run.write_history(history)
        write_ending(run, record, product, card, found.dataset, history, epoch=len(history))
        vars(distiller).pop("lessons", None)  # Windows cannot delete a file that is mapped
        shutil.rmtree(run.search, ignore_errors=True)


def _final_file(
    model: Any, card: Card, best: Trial, files: Int8Files, goal: Goal
) -> tuple[Card, ExportedFile, str | None]:
    """The file to ship, and why export's check refuses it, if it does.

    It has `unknown`, unless that alone would break the size: its few kilobytes count in a tiny network.
    """

    def written(card: Card) -> tuple[Card, ExportedFile, str | None]:
        attach_card(model, card)
        try:
            return card, files.write_model(model, "result"), None
        except ExportError:
            return (
                card,
                files.write_model(model, "result", **UNCHECKED),
                "no int8 file of it passes export's check",
            )

    files.include_unknown()
    _, file, _ = result = written(card)
    if best.bytes <= (goal.size_mb or 0) * MEGABYTE < file.bytes and not file.float_tensors:
        say("The size leaves no room for `unknown`, so the model will not have it.")
        return written(replace(card, detector=None))
    if file.float_tensors:
        say(f"To pass export's check, the file has {file.method}.")
    return result


def _recipe_for(model: Any) -> tuple[Recipe, int]:
    """Distilling, with the augmentation that the model's run found safe, and the seed of its split."""
    recipe = DISTILLING
    file = locate(model)[1]
    if not (isinstance(file, Path) and file.name == RUN_MODEL and Run(file.parent).is_run):
        return recipe, 0
    settings = Run(file.parent).record["settings"]
    names = "augment", "flip", "turns", "lighting", "val_share", "balance", "fewest_test"
    inherited = {name: settings["recipe"][name] for name in names if name in settings["recipe"]}
    if inherited["augment"] not in [name for name, one in AUGMENTATIONS.items() if one.window]:
        del inherited["augment"]  # the teacher's maps cannot follow it
    return recipe.override(**inherited), settings["seed"]


def _digest(network: Network) -> str:
    return digest("".join(digest(value) for values in network.arrays.values() for value in values).encode())


def _verdict(best: Trial, file: Path, search: Search, goal: Goal, test: Split) -> dict[str, Any]:
    """The first and only look at the `test` pictures."""
    files = search.files
    # The timings are spread over the scoring, so that a noisy few seconds do not decide the verdict.
    files.stopwatch.latency(file, files.original)
    task, key = test.task, test.task.metric.key
    before = Classifier(search.distiller.teacher.build(), task=task).probabilities(iter(test.sources))
    files.stopwatch.latency(file, files.original)
    after = files.answers(file, test)
    measures = files.measure(file)
    score, original = task.score(test.labels, after), task.score(test.labels, before)
    loss, interval = task.points_lost(score, original), task.loss_interval(test.labels, after, before)
    return {
        "chosen": best.name,
        **asdict(measures),
        key: score,
        f"{key}_interval": task.interval(test.labels, after, test.groups),
        "loss": loss,
        "loss_interval": interval,
        "images": len(test),
        "original": {
            key: original,
            "latency_ms": measures.latency_ms * measures.speedup,
            "bytes": files.original.stat().st_size,
        },
        "missed": goal.misses(measures, loss, sure_loss=interval[0]),
        "trials": [
            {key if name == "score" else name: x for name, x in asdict(one).items()} for one in search.trials
        ],
    }
