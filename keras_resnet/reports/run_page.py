"""A run's report: one HTML page that needs no other file, and the per-class scores as CSV."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter
from PIL import Image

from keras_resnet.card import Card
from keras_resnet.data.images import UnreadablePicture, load_image
from keras_resnet.data.splits import Split
from keras_resnet.files import StrPath, write_text
from keras_resnet.inference.evaluation import describe
from keras_resnet.reports.activation_maps import activation_maps
from keras_resnet.reports.pages import data_url, picture_url, render
from keras_resnet.reports.spreadsheet import to_csv
from keras_resnet.tasks import Metric

CLASSES_FILE = "classes.csv"
MISTAKES_SHOWN = 12
PAIRS_SHOWN = 15
LARGEST_TABLE = 24  # with more classes than this, the confusion matrix is drawn as a picture

History = Sequence[Mapping[str, Any]]


def write_report(
    path: StrPath,
    *,
    model: Any,
    card: Card,
    split: Split,
    outputs: np.ndarray,
    history: History,
    record: Mapping[str, Any],
) -> None:
    """Report on `outputs`, which `model` gave for `split`. `classes.csv` is written beside the page."""
    task, labels, result = card.task, split.labels, record.get("result")
    columns, cells = task.per_name(labels, outputs), task.confusions(labels, outputs)
    with rc_context({"text.parse_math": False}):  # a name with dollar signs is no formula
        figure = Figure(figsize=(8, 4.5), layout="constrained")
        plot_title = task.plot(figure, labels, outputs, card.labels)
        plot = plot_title and _drawing_url(figure)
    page = render(
        "run_page.html",
        title=Path(path).absolute().parent.name,
        task=task,
        labels=card.labels,
        pictures=len(labels),
        score=task.score(labels, outputs),
        summary=describe(result, task) if result else [],
        untested=bool(result) and result[task.metric.key] is None,  # type: ignore[index]
        curves=_curves(history),
        epochs=history[-1]["epoch"] if history else 0,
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
        trials_plot=compression and _trials_plot(compression, task.metric),
    )
    write_text(Path(path).with_name(CLASSES_FILE), to_csv(card.labels, columns))
    write_text(path, page)


def _curves(history: History) -> list[tuple[str, str]]:
    """A drawing for each quantity, with its title, so that a narrow screen can stack them."""
    drawings: list[tuple[str, str]] = []
    for key in ("loss", "accuracy", "learning_rate"):
        axes = _axes(3.7, 2.9)
        for name, column in (("training", key), ("validation", f"val_{key}")):
            if points := [(row["epoch"], row[column]) for row in history if row.get(column) is not None]:
                axes.plot(*np.array(points, float).T, marker="." if len(points) < 50 else "", label=name)
        axes.set(title=key.replace("_", " ").capitalize(), xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if key == "accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        if axes.lines:
            if not drawings:
                axes.legend(frameon=False)
            drawings.append((axes.get_title(), _drawing_url(axes.figure)))
    return drawings


def _trials_plot(compression: Mapping[str, Any], metric: Metric) -> str:
    axes = _axes(7, 3.6)
    for number, trial in enumerate(compression["trials"]):
        place, chosen = (trial["latency_ms"], trial[metric.key]), trial["name"] == compression["chosen"]
        axes.plot(
            *place, "*" if chosen else "o", color="C1" if chosen else "C0", markersize=15 if chosen else 7
        )
        axes.annotate(str(number), place, (7, 5), textcoords="offset points")
    axes.set(xscale="log", xlabel="int8 latency, ms", ylabel=f"{metric.title} on the pictures that chose")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 5, 7)))
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    axes.yaxis.set_major_formatter(lambda value, _: metric.show(value))
    axes.margins(0.1)
    return _drawing_url(axes.figure)


def _axes(width: float, height: float) -> Any:
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _drawing_url(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg")
    return data_url("image/svg+xml", drawing)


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
    maps = activation_maps(model, np.stack([image for image, _ in found.values()]), shown)
    return [
        {
            "name": split.names[row],
            "picture": picture_url(image),
            "views": [
                {"caption": caption, "map": _map_url(heat)}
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
