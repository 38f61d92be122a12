"""What a table's cells hold: numbers, yes and no, names, or lists of names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from keras_resnet.text import plain

Columns = Mapping[str, Sequence[str]]  # each cell as text, with plain numbers, and "" where it is empty

_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "x"), 1.0) | dict.fromkeys(("0", "false", "no", "n"), 0.0)
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def numbers(columns: Columns) -> np.ndarray | None:
    """Rows × columns, with NaN for an empty cell; None if any cell is not a number."""
    if not all(NUMBER.fullmatch(cell) for cells in columns.values() for cell in set(cells) - {""}):
        return None
    return np.array([[float(cell or "nan") for cell in cells] for cells in columns.values()]).T


def flags(columns: Columns) -> np.ndarray | None:
    """Rows × columns of 0 and 1, with NaN for an empty cell; None if any cell says neither."""
    meanings = {cell: _FLAGS.get(plain(cell)) for cells in columns.values() for cell in set(cells) - {""}}
    if None in meanings.values():
        return None
    meanings[""] = np.nan if 0 in meanings.values() else 0  # with no "no" anywhere, only the "yes" are marked
    return np.array([[meanings[cell] for cell in cells] for cells in columns.values()], np.float32).T


def spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest way to write it. A lone letter keeps its case, which may be the class."""
    counts = Counter(names)
    keys = {name: name.strip() if len(name.strip()) == 1 else plain(name) for name in counts}
    usual: dict[str, str] = {}
    for name, _ in counts.most_common():
        usual.setdefault(keys[name], name.strip() or name)
    return {name: usual[key] for name, key in keys.items()}


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    distinct = set(names) - {""}
    return tuple(sorted(distinct, key=float if all(map(NUMBER.fullmatch, distinct)) else None))  # type: ignore[arg-type]


def list_separator(cells: Sequence[str]) -> tuple[str | None, bool]:
    """What parts the names in these cells, and whether they are surely lists, not names of several words."""
    distinct = {plain(cell.replace("_", "-")) for cell in set(cells)} - {""}
    bracketed = all(cell[0] + cell[-1] in ("[]", "()", "{}") for cell in distinct)
    for separator in ";|, ":
        lists = [split_list(cell, separator) for cell in distinct]
        if not (several := {name for names in lists if len(names) > 1 for name in names}):
            continue
        if separator in ";|" or bracketed:
            return separator, True
        # The words of a name belong to it alone, whereas tags turn up in other company, and alone.
        company = Counter(name for names in lists for name in set(names))
        shared = np.mean([company[name] > 1 for name in several])
        alone = any(len(names) == 1 and names[0] in several for names in lists)
        return (separator, bool(alone and shared > 0.9)) if shared > 0.5 else (None, False)
    return (",", True) if bracketed else (None, False)


def split_list(cell: str, separator: str) -> list[str]:
    inner = cell[1:-1] if cell[:1] + cell[-1:] in ("[]", "()", "{}") else cell
    return [name for part in inner.split(separator) if (name := part.strip().strip("'\""))]
