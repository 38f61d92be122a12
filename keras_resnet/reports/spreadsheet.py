"""The scores of each class or target, for a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence

import numpy as np

from keras_resnet.tasks import Metric


def to_csv(names: Sequence[str], columns: Mapping[Metric, np.ndarray]) -> str:
    text = io.StringIO()
    text.write("\ufeff")  # without this mark, Excel garbles names outside ASCII
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["index", "class", *(metric.key for metric in columns)])
    for index, name in enumerate(names):
        figures = (column[index].item() for column in columns.values())
        writer.writerow([index, _as_text(name), *(None if np.isnan(x) else round(x, 4) for x in figures)])
    return text.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, quoted or not; an apostrophe stops it."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
