"""A run's report: one HTML page that needs no other file, and the per-class scores as CSV."""

import base64
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter
from PIL import Image

from keras_resnet.card import Card
from keras_resnet.data.images import UnreadablePicture, load_image
from keras_resnet.data.splits import Split
from keras_resnet.files import StrPath, write_text
from keras_resnet.reports.activation_maps import activation_maps
from keras_resnet.reports.spreadsheet import to_csv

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
    probabilities: np.ndarray,
    history: History,
    record: Mapping[str, Any],
) -> None:
    """Report on `probabilities`, which `model` gave for `split`. `classes.csv` is written beside the page."""
    truth, predicted = np.asarray(split.labels, int), probabilities.argmax(axis=1)
    columns, cells = card.task.per_name(truth, probabilities), confusions(truth, predicted)
    totals, _, recalls, ranks = columns.values()
    page = _template().render(
        title=Path(path).absolute().parent.name,
        labels=card.labels,
        pictures=len(truth),
        errors=int((truth != predicted).sum()),
        balanced=float(np.nanmean(recalls)),
        curves=_curves(history) if history else None,
        epochs=history[-1]["epoch"] if history else 0,
        columns=columns,
        order=np.argsort(ranks, kind="stable").tolist(),
        totals=totals.tolist(),
        cells=cells,
        table={(row, column): n for row, column, n in cells} if len(totals) <= LARGEST_TABLE else None,
        pairs=[cell for cell in cells if cell[0] != cell[1]][:PAIRS_SHOWN],
        mistakes=_mistakes(model, card, split, probabilities),
        settings=list(_flattened({name: part for name, part in record.items() if name != "compression"})),
        compression=(compression := record.get("compression")),
        trials_plot=compression and _trials_plot(compression),
    )
    write_text(Path(path).with_name(CLASSES_FILE), to_csv(card.labels, columns))
    write_text(path, page)


def confusions(truth: np.ndarray, predicted: np.ndarray) -> list[list[int]]:
    """The confusion matrix's filled cells as [true, predicted, count], fullest first."""
    pairs, counts = np.unique(np.column_stack([truth, predicted]), axis=0, return_counts=True)
    return np.column_stack([pairs, counts])[np.argsort(-counts, kind="stable")].tolist()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    return environment.from_string((files(__package__) / "run_page.html").read_text("utf-8"))


def _curves(history: History) -> str:
    figure = Figure(figsize=(11, 2.9))
    figure.subplots_adjust(left=0.05, right=0.99, bottom=0.16, top=0.9, wspace=0.25)
    panels = figure.subplots(1, 3)
    for axes, key in zip(panels, ("loss", "accuracy", "learning_rate"), strict=True):
        for name, column in (("training", key), ("validation", f"val_{key}")):
            if points := [(row["epoch"], row[column]) for row in history if row.get(column) is not None]:
                axes.plot(*np.array(points, float).T, marker="." if len(points) < 50 else "", label=name)
        axes.set(title=key.replace("_", " ").capitalize(), xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    panels[1].yaxis.set_major_formatter(PercentFormatter(1))
    if panels[0].lines:
        panels[0].legend(frameon=False)
    return _drawing_url(figure)


def _trials_plot(compression: Mapping[str, Any]) -> str:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, trial in enumerate(compression["trials"]):
        place, chosen = (trial["latency_ms"], trial["top1"]), trial["name"] == compression["chosen"]
        axes.plot(
            *place, "*" if chosen else "o", color="C1" if chosen else "C0", markersize=15 if chosen else 7
        )
        axes.annotate(str(number), place, (7, 5), textcoords="offset points")
    axes.set(xscale="log", xlabel="int8 latency, ms", ylabel="top-1 on the pictures that chose")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 5, 7)))
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(0.1)
    axes.grid(alpha=0.25)
    return _drawing_url(figure)


def _drawing_url(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg")
    return _data_url("image/svg+xml", drawing)


def _mistakes(model: Any, card: Card, split: Split, probabilities: np.ndarray) -> list[dict[str, Any]]:
    """The surest wrong answers, each with maps for the class that it gave and for the true one."""
    predicted = probabilities.argmax(axis=1)
    wrong = np.flatnonzero(predicted != split.labels)
    images: dict[int, np.ndarray] = {}
    for row in wrong[np.argsort(-probabilities[wrong, predicted[wrong]], kind="stable")].tolist():
        try:
            images[row] = load_image(split.sources[row], card.resize)
        except UnreadablePicture:
            continue  # moved since it was scored, which should not cost a finished run its report
        if len(images) == MISTAKES_SHOWN:
            break
    if not images:
        return []
    classes = np.column_stack([predicted, split.labels])[list(images)]
    maps = activation_maps(model, np.stack(list(images.values())), classes)
    return [
        {
            "name": split.names[row],
            "picture": _picture_url(image),
            "views": [
                {"label": card.labels[index], "probability": probabilities[row, index], "map": _map_url(heat)}
                for index, heat in zip(pair, heats, strict=True)
            ],
        }
        for (row, image), pair, heats in zip(images.items(), classes, maps, strict=True)
    ]


def _picture_url(image: np.ndarray) -> str:
    picture, encoded = Image.fromarray(image), io.BytesIO()
    picture.thumbnail((256, 256))
    picture.save(encoded, "JPEG", quality=85)
    return _data_url("image/jpeg", encoded)


def _map_url(heat: np.ndarray) -> str:
    """One pixel for each cell of the map; the browser stretches it over the picture."""
    scaled = (heat - heat.min()) / (np.ptp(heat) or 1)
    encoded = io.BytesIO()
    Image.fromarray(colormaps["inferno"](scaled, bytes=True)).save(encoded, "PNG")
    return _data_url("image/png", encoded)


def _data_url(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"


def _flattened(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            yield f"{prefix}{key}", text
