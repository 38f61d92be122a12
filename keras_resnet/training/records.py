"""What goes into a run folder at the beginning and at the end, whichever command makes it."""

import os
from typing import Any

import numpy as np

from keras_resnet.card import LABELS_FILE, Card, labels_text
from keras_resnet.data.datasets import Data
from keras_resnet.data.preparation import PreparedData
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.files import write_json, write_text
from keras_resnet.inference.classifier import Classifier
from keras_resnet.inference.evaluation import AllTrainedOn, score_pictures
from keras_resnet.inference.runtimes import KerasRuntime
from keras_resnet.inference.sources import RUN_SPLIT
from keras_resnet.training.run import History, Run


def data_record(found: PreparedData, data: Data) -> dict[str, Any]:
    return {
        "source": os.fspath(data) if isinstance(data, str | os.PathLike) else "memory",
        "task": found.dataset.task.name,
        "classes": found.dataset.classes,
        "pictures": {name: len(split) for name, split in found.dataset.splits.items()},
        "unreadable_count": len(found.unreadable),
        "unreadable": found.unreadable,
        "in_two_splits": found.in_two_splits,
        "fingerprint": found.fingerprint,
    }


def write_beginning(run: Run, record: dict[str, Any], card: Card, data: Dataset) -> None:
    run.write_record(record)
    write_text(run.path / LABELS_FILE, labels_text(card.labels))
    write_json(run.path / RUN_SPLIT, {name: list(split.names) for name, split in data.splits.items()})


def write_ending(
    run: Run, record: dict[str, Any], model: Any, card: Card, data: Dataset, history: History, epoch: int
) -> None:
    """Score the run's model, and write the report and the result."""
    from keras_resnet.reports.run_page import write_report
    from keras_resnet.training.kernels import use_fast_kernels

    use_fast_kernels(model)
    classifier, crops = Classifier(KerasRuntime(model, card)), record["settings"]["recipe"]["test_crops"]
    try:
        evaluation, pictures, outputs = score_pictures(classifier, data, crops)
        result = evaluation.to_dict() | _without_near_copies(pictures, outputs, data.train)
    except AllTrainedOn:
        evaluation, pictures, outputs = score_pictures(classifier, data, crops, "train")
        result = {card.task.metric.key: None, "images": 0, "split": "train", "crops": crops}
    record["result"] = result | {
        "epoch": epoch,
        "split_chose_the_epoch": bool(result.get("scored", {}).get("chose")),
    }
    report = run.path / "report.html"
    write_report(
        report, model=model, card=card, split=pictures, outputs=outputs, history=history, record=record
    )
    run.write_record(record)  # last, because a record with a result marks the run as finished
    run.checkpoint.unlink(missing_ok=True)
    run.answers.unlink(missing_ok=True)


def _without_near_copies(scored: Split, outputs: np.ndarray, train: Split) -> dict[str, Any]:
    """Where the user's own splits share near-copies, the score on the other pictures."""
    if (
        scored.groups is None
        or train.groups is None
        or (fresh := ~np.isin(scored.groups, train.groups)).all()
    ):
        return {}
    score = scored.task.score(scored.labels[fresh], outputs[fresh]) if fresh.any() else None
    return {"without_near_copies": {scored.task.metric.key: score, "images": int(fresh.sum())}}
