"""The report of a run or an evaluation: one HTML page that needs no other file."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from PIL import Image

from keras_resnet.card import Card
from keras_resnet.data.images import UnreadablePicture, load_image
from keras_resnet.data.splits import Split
from keras_resnet.files import StrPath, write_text
from keras_resnet.inference.evaluation import describe
from keras_resnet.reports import drawings
from keras_resnet.reports.activation_maps import activation_maps, has_maps
from keras_resnet.reports.pages import data_url, generator, picture_url, render
from keras_resnet.reports.spreadsheet import to_csv
from keras_resnet.tasks import Metric

CLASSES_FILE = "classes.csv"
MISTAKES_SHOWN = 12
PAIRS_SHOWN = 15
LARGEST_TABLE = 24  # with more classes than this, the confusion matrix is drawn as a picture
THRESHOLDS = (0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def write_report(
    path: StrPath,
    *,
    model: Any,
    card: Card,
    split: Split,
    outputs: np.ndarray,
    history: drawings.History,
    record: Mapping[str, Any],
) -> None:
    """Report on `outputs`, which `model` gave for `split`. `classes.csv` is written beside the page."""
    per_name = card.task.per_name(split.labels, outputs)
    write_text(Path(path).with_name(CLASSES_FILE), to_csv(card.labels, per_name))
    title = Path(path).absolute().parent.name
    write_text(path, _page("train", title, model, card, split, outputs, per_name, history, record))


def write_evaluation(
    path: StrPath,
    title: str,
    model: Any,
    card: Card,
    split: Split,
    outputs: np.ndarray,
    result: Mapping[str, Any],
) -> None:
    """`model` is None for an exported file."""
    per_name = card.task.per_name(split.labels, outputs)
    write_text(path, _page("evaluate", title, model, card, split, outputs, per_name, (), {"result": result}))


def _page(
    command: str,
    title: str,
    model: Any,
    card: Card,
    split: Split,
    outputs: np.ndarray,
    columns: Mapping[Metric, np.ndarray],
    history: drawings.History,
    record: Mapping[str, Any],
) -> str:
    task, labels, result = card.task, split.labels, record.get("result")
    cells = task.confusions(labels, outputs)
    with rc_context({"text.parse_math": False}):  # a name with dollar signs is no formula
        figure = Figure(figsize=(8, 4.5), layout="constrained")
        plot_title = task.plot(figure, labels, outputs, card.labels)
        plot = plot_title and drawings.drawing_url(figure)
    said = task.confidence(labels, outputs)
    return render(
        "run_page.html",
        generator=generator(command),
        title=title,
        confidence_plots=drawings.confidence_plots(*said) if said else [],
        thresholds=list(_thresholds(*said)) if said else [],
        task=task,
        labels=card.labels,
        pictures=len(labels),
        score=task.score(labels, outputs),
        summary=describe(result, task) if result else [],
        untested=bool(result) and result[task.metric.key] is None,  # type: ignore[index]
        curves=drawings.curves(history),
        epochs=history[-1]["epoch"] if history else None,
        columns=columns,
        order=np.argsort(list(columns.values())[-1], kind="stable").tolist(),
        totals=task.examples(labels, len(card.labels)).tolist(),
        cells=cells,
        table={(row, column): n for row, column, n in cells} if len(card.labels) <= LARGEST_TABLE else None,
        pairs=[cell for cell in cells if cell[0] != cell[1]][:PAIRS_SHOWN],
        plot_title=plot_title,
        plot=plot,
        mistakes=_mistakes(model, card, split, outputs),
        settings=list(_flattened({name: part for name, part in record.items() if name != "compression"})),
        compression=(compression := record.get("compression")),
        trials_plot=compression and drawings.trials_plot(compression, task.metric),
    )


def _thresholds(confidence: np.ndarray, right: np.ndarray) -> Iterator[tuple[float, float, float, int]]:
    """For each, the share of pictures answered, the share of those that is right, and the mistakes."""
    for least in THRESHOLDS:
        if (answered := confidence >= least).any():
            yield least, answered.mean(), right[answered].mean(), int((~right[answered]).sum())


def _mistakes(model: Any, card: Card, split: Split, outputs: np.ndarray) -> list[dict[str, Any]]:
    """The worst answers, each with maps for the outputs that went wrong."""
    found = {}
    for row in np.lexsort((-outputs.max(axis=1), -card.task.losses(split.labels, outputs))).tolist():
        if views := card.task.mistake(split.labels[row], outputs[row], card.labels):
            with suppress(
                UnreadablePicture
            ):  # moved since it was scored, which should not cost a run its report
                found[row] = load_image(split.sources[row], card.resize), views
        if len(found) == MISTAKES_SHOWN:
            break
    if not found:
        return []
    shown = np.array([[views[0][0], views[-1][0]] for _, views in found.values()])
    images = np.stack([image for image, _ in found.values()])
    maps: Any = activation_maps(model, images, shown) if has_maps(model) else [[None] * 2] * len(found)
    return [
        {
            "name": split.names[row],
            "picture": picture_url(image),
            "views": [
                {"caption": caption, "map": None if heat is None else _map_url(heat)}
                for (_, caption), heat in zip(views, heats, strict=False)
            ],
        }
        for (row, (image, views)), heats in zip(found.items(), maps, strict=True)
    ]


def _map_url(heat: np.ndarray) -> str:
    """One pixel for each cell of the map; the browser stretches it over the picture."""
    scaled = (heat - heat.min()) / (np.ptp(heat) or 1)
    encoded = io.BytesIO()
    Image.fromarray(colormaps["inferno"](scaled, bytes=True)).save(encoded, "PNG")
    return data_url("image/png", encoded)


def _flattened(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            yield f"{prefix}{key}", text
