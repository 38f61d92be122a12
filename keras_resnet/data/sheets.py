"""A table as a spreadsheet or pandas saves it, as rows of clean text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from keras_resnet.errors import InputError
from keras_resnet.tasks.cells import NUMBER
from keras_resnet.text import number_text

SUFFIXES = (".csv", ".tsv")
MOST_BYTES = 2**30
SAMPLED_ROWS = 200
_NOTHING = {"nan", "n/a", "#n/a", "null", "<na>"}
_NO_NUMBER = _NOTHING | {"na", "none", "-", "?"}  # which could be names
# Groups of thousands and a decimal mark, as English and as German write them.
_STYLES = {
    decimal: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{groups} ']\d{{3}})+|\d*)([{decimal}]\d*)?([eE][+-]?\d+)?", re.ASCII
    )
    for decimal, groups in (".,", ",.")
}
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " "})
_WITH_UNIT = re.compile(r"[+-]?[$€£¥] ?[\d.,]+|[+-]?[\d.,]+ ?[%$€£¥]|\([\d.,]+\)")


class Sheet(NamedTuple):
    name: str
    rows: list[list[str]]  # without the empty ones, and all of one length
    numbers: list[int]  # each row's, as a spreadsheet counts them
    delimiter: str


def read_sheet(table: Any) -> Sheet:
    """A CSV or TSV file, or a DataFrame."""
    if hasattr(table, "to_csv"):
        name, text = "the table", table.to_csv(index=any(table.index.names) or table.index.dtype.kind == "O")
    else:
        name, text = str(table), _text(Path(table).expanduser())
    try:
        delimiter = max("\t;,|", key=lambda delimiter: _regularity(text, delimiter))
        stripped = ([cell.strip() for cell in row] for row in _reader(text, delimiter))
        rows = {number: row for number, row in enumerate(stripped, 1) if any(row)}
    except csv.Error as error:
        raise InputError(
            f"{name} is not a table ({error}); look for a quotation mark that is not closed"
        ) from error
    if not rows:
        raise InputError(f"{name} is empty; give a table with a row for each picture")
    width = max(map(len, rows.values()))
    return Sheet(name, [row + [""] * (width - len(row)) for row in rows.values()], list(rows), delimiter)


def _text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is past the limit of {MOST_BYTES // 2**30} GB for a table")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; in a spreadsheet, save it as CSV UTF-8") from error


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _regularity(text: str, delimiter: str) -> int:
    """How many of the first rows it parts into the same number of cells. `csv.Sniffer` fails on a title."""
    widths = Counter(map(len, islice(_reader(text[: 500 * SAMPLED_ROWS], delimiter), SAMPLED_ROWS)))
    return max((count for width, count in widths.items() if width > 1), default=0)


def clean_column(
    sheet: Sheet, title: str, cells: Sequence[str], numbers: Sequence[int], strict: bool
) -> list[str]:
    """With plain numbers, and "" for a missing value. `strict` refuses numbers mixed with text."""

    def refusal(cell: str, cause: str) -> InputError:
        return InputError(f"{sheet.name}, row {numbers[cells.index(cell)]}: {cell!r} under {title!r} {cause}")

    filled = {
        cell: cell.translate(_SIGNS)
        for cell in dict.fromkeys(cells)
        if cell and cell.lower() not in _NO_NUMBER
    }
    readings = [{cell: _number(text, decimal) for cell, text in filled.items()} for decimal in _STYLES]
    complete = [reading for reading in readings if reading and None not in reading.values()]
    unsure = [cell for cell in filled if len(complete) == 2 and complete[0][cell] != complete[1][cell]]
    if unsure and ("," in unsure[0] or sheet.delimiter == ";"):
        raise refusal(unsure[0], "could have a decimal mark or a thousands mark; save it without the second")
    if complete:
        return [complete[0].get(cell) or "" for cell in cells]
    best = min(readings, key=lambda reading: list(reading.values()).count(None))
    if strict and (odd := [cell for cell, number in best.items() if number is None]):
        counts = Counter(cells)
        few = sum(counts[cell] for cell in odd) <= 0.2 * len(cells) and len(odd) < len(best) / 2
        if few or all(map(_WITH_UNIT.fullmatch, odd)):
            raise refusal(
                odd[0], "is not a plain number; mend it, or give --task single if these are class names"
            )
    return ["" if cell.lower() in _NOTHING else cell for cell in cells]


def _number(text: str, decimal: str) -> str | None:
    if not _STYLES[decimal].fullmatch(text):
        return None
    digits = re.sub(rf"[^\d{decimal}eE+-]", "", text).replace(decimal, ".")
    if not NUMBER.fullmatch(digits):
        return None
    return digits if digits.isdecimal() else number_text(float(digits))  # "007" may be a class's name
