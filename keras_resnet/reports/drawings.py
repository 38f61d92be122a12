"""The plots of a report, each as a picture that a page can hold."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from keras_resnet.reports.pages import data_url
from keras_resnet.tasks import Metric
from keras_resnet.tasks.confidence import bins_of

History = Sequence[Mapping[str, Any]]


def confidence_plots(confidence: np.ndarray, right: np.ndarray) -> list[tuple[str, str]]:
    reliability, coverage = _axes(3.7, 3.2), _axes(3.7, 3.2)
    _, bins, counts = np.unique(bins_of(confidence), return_inverse=True, return_counts=True)
    said, was = (np.bincount(bins, values) / counts for values in (confidence, right))
    reliability.axline((0, 0), slope=1, color="grey", linewidth=1)
    reliability.scatter(said, was, 8 + 250 * counts / counts.sum(), clip_on=False)
    reliability.set(title="Reliability", xlabel="confidence", ylabel="right", xlim=(0, 1), ylim=(0, 1))
    answered = np.arange(1, len(right) + 1)
    coverage.plot(answered / len(right), right[np.argsort(-confidence, kind="stable")].cumsum() / answered)
    coverage.set(
        title="Accuracy against share answered", xlabel="answered, surest first", ylabel="right", xlim=(0, 1)
    )
    for axes in (reliability, coverage):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return [(axes.get_title(), drawing_url(axes.figure)) for axes in (reliability, coverage)]


def curves(history: History) -> list[tuple[str, str]]:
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
            drawings.append((axes.get_title(), drawing_url(axes.figure)))
    return drawings


def trials_plot(compression: Mapping[str, Any], metric: Metric) -> str:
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
    return drawing_url(axes.figure)


def _axes(width: float, height: float) -> Any:
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def drawing_url(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg")
    return data_url("image/svg+xml", drawing)
