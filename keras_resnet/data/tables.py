"""A table as a data set: which column names the pictures, and which hold the targets."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_resnet.data.file_index import FileIndex, has_picture_suffix
from keras_resnet.data.folders import split_named
from keras_resnet.data.sheets import SAMPLED_ROWS, Sheet, clean_column, read_sheet
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.progress import say
from keras_resnet.tasks import Task, task_for
from keras_resnet.text import plain, some

_ID = re.compile(
    r"(.*[ .-])?(id|index|idx|uid|uuid|no\.?|nr\.?|#)|row|sample|serial( number)?"
    r"|(image|picture|photo|patient)id|unnamed: \d+|"
)
_PICTURE = re.compile(r"image|img|file|path|photo|picture|name")


def read_table(
    table: Any,
    images: StrPath | None,
    task: Task | None,
    target: Sequence[str],
    usual_target: Sequence[str] = (),
) -> Dataset:
    """`usual_target` is a model's, which holds if the table has those columns and `target` names none."""
    sheet, in_file = read_sheet(table), not hasattr(table, "to_csv")
    folder = Path(images or (Path(table).parent if in_file else ".")).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; --images is the folder that holds the table's pictures")
    index, stem = FileIndex(folder), Path(table).stem.casefold() if in_file else ""
    picture_column, first_found = _picture_column(sheet, index)
    titles, start = _header(sheet, picture_column, first_found)
    numbers = sheet.numbers[start:]
    columns = {title: [row[place] for row in sheet.rows[start:]] for title, place in titles.items()}
    files = [row[picture_column] for row in sheet.rows[start:]]
    special = {
        plain(title): columns.pop(title) for title in list(columns) if plain(title) in ("split", "group")
    }

    sides = _sides(sheet, special.get("split"), files, numbers)
    paths = []
    for file, side, number in zip(files, sides, numbers, strict=True):
        if (
            len(found := index.find(file, (side if "split" in special else "", split_named(stem) or stem)))
            > 1
        ):
            raise InputError(
                f"{sheet.name}, row {number}: {file!r} could be {some(map(index.name, found))}; "
                "give --images the right folder, or write more of the path"
            )
        paths.append(found[0] if found else "")
    _mention(
        "name no picture that is there, and are left out",
        [n for n, p in zip(numbers, paths, strict=True) if not p],
        files,
        numbers,
    )
    rows = [row for row, path in enumerate(paths) if path]
    numbers, paths, sides = (
        [numbers[row] for row in rows],
        list(filter(None, paths)),
        [sides[row] for row in rows],
    )

    chosen = _target_titles(sheet, columns, target, usual_target)
    strict = task is None
    targets = {
        title: clean_column(sheet, title, [columns[title][row] for row in rows], numbers, strict)
        for title in chosen
    }
    task = task or task_for(targets)
    names, labels, given = task.read(targets)
    pictures = [index.name(path) for path in paths]
    blank = given & np.array([not any(cells) for cells in zip(*targets.values(), strict=True)])
    _mention(
        "have an empty target, and are left out", np.compress(~given, numbers).tolist(), pictures, numbers
    )
    _mention(
        f"have an empty target, which is taken as no {task.names_title}",
        np.compress(blank, numbers).tolist(),
        pictures,
        numbers,
    )
    given = _once_each(sheet, task, paths, labels, given, numbers)
    if not given.any():
        raise InputError(f"no row of {sheet.name} has both a picture and a target")
    groups = _groups([special["group"][row] for row in rows]) if "group" in special else None
    whole, side_of = Split(paths, labels, pictures, task, groups), np.array(sides)
    splits = {
        side: whole.take(np.flatnonzero(given & (side_of == side))) for side in ("train", "val", "test")
    }
    return Dataset(names, {side: split for side, split in splits.items() if len(split)}, tuple(chosen))


def _picture_column(sheet: Sheet, index: FileIndex) -> tuple[int, int]:
    """The column whose cells name the most files, and the first row in which it names one."""
    count = len(sheet.rows)
    sample = sorted({*range(min(count, SAMPLED_ROWS)), *range(0, count, count // SAMPLED_ROWS + 1)})
    for find in (index.exactly, lambda cell: next(iter(index.find(cell)), None)):
        found = [{row: find(sheet.rows[row][place]) for row in sample} for place in range(len(sheet.rows[0]))]
        hits = [len(set(files.values()) - {None}) for files in found]
        if not max(hits):
            continue
        # A row number can name a file too, so a full file name and then the column's title break ties.
        ranks = [
            (
                2 * hit > max(hits),
                any(has_picture_suffix(sheet.rows[row][place]) for row in sample),
                any(_PICTURE.search(row[place].lower()) for row in sheet.rows[:3]),
                any(row[place] for row in sheet.rows[:1]),
                hit,
            )
            for place, hit in enumerate(hits)
        ]
        place = ranks.index(max(ranks))
        return place, next(row for row, file in found[place].items() if file)
    raise InputError(
        f"no column of {sheet.name} names pictures in {index.folder}; give their folder with --images"
    )


def _header(sheet: Sheet, picture_column: int, first_found: int) -> tuple[dict[str, int], int]:
    """The places of the other columns by their titles, and the first row of data."""
    above = [
        row
        for row, cells in enumerate(sheet.rows[:first_found])
        if sum(map(bool, cells)) > bool(cells[picture_column])
        and not re.search(r"\d\d|^\d", cells[picture_column])
        if not has_picture_suffix(cells[picture_column])
    ]
    # Rows above the first picture that is there may name ones that are not, and then repeat the data's words.
    data = {cell for cells in sheet.rows[first_found:][:SAMPLED_ROWS] for cell in cells if cell}
    above = [row for row in above if data.isdisjoint(sheet.rows[row])] or above[:1]
    start = (
        above[-1] + 1
        if above
        else next(
            row for row, cells in enumerate(sheet.rows) if sum(map(bool, cells)) > 1 or row == first_found
        )
    )
    heading = sheet.rows[start - 1] if above else [""] * len(sheet.rows[0])
    filled = [
        place
        for place in range(len(heading))
        if place != picture_column and any(row[place] for row in sheet.rows[start:])
    ]
    if above and (extra := [place for place in filled if not any(heading[place:])]):
        row = next(row for row in range(start, len(sheet.rows)) if sheet.rows[row][extra[0]])
        raise InputError(
            f"{sheet.name}, row {sheet.numbers[row]} has more cells than there are titles; "
            "give each column a title, "
            f"and put quotation marks around a cell that holds {sheet.delimiter!r}"
        )
    titles = [
        (heading[place] or (f"unnamed: {place}" if above else f"column {place + 1}"), place)
        for place in filled
    ]
    if repeated := [
        title for title, count in Counter(plain(title) for title, _ in titles).items() if count > 1
    ]:
        raise InputError(f"{sheet.name} has several columns called {some(repeated)}; rename or remove them")
    return dict(titles), start


def _target_titles(
    sheet: Sheet, columns: dict[str, list[str]], target: Sequence[str], usual: Sequence[str]
) -> list[str]:
    known = {plain(title): title for title in columns}
    if unknown := [title for title in target if plain(title) not in known]:
        raise InputError(
            f"{sheet.name} has no column {some(unknown)} with targets; it has {some(columns, 20)}"
        )
    if wanted := target or (usual if known.keys() >= set(map(plain, usual)) else ()):
        return list(dict.fromkeys(known[plain(title)] for title in wanted))
    if not columns:
        raise InputError(f"{sheet.name} has no column of targets beside its pictures")

    def is_serial(cells: list[str]) -> bool:
        return (
            len(cells) > 9
            and len(set(cells)) == len(cells)
            and not any(re.fullmatch(r"[-+\d.,eE ]+", c) for c in cells)
        )

    def counts_up(cells: list[str]) -> bool:
        steps = set(np.diff(list(map(int, cells))).tolist()) if all(map(str.isdecimal, cells)) else {0}
        return len(cells) > 9 and len(steps) == 1 and min(steps) > 0

    serial = [
        title
        for title, cells in columns.items()
        if is_serial(cells) or (title == next(iter(columns)) and counts_up(cells))
    ]
    ids = [
        title
        for title in columns
        if title in serial or _ID.fullmatch(plain(re.sub(r"(?<=[a-z])I[Dd]$", " id", title)))
    ]
    if len(ids) == len(columns):  # class_id is the target after all
        ids = [title for title in ids if len(set(columns[title])) == len(columns[title])][: len(columns) - 1]
    if ids:
        say(f"Passing over what looks like an id: {some(ids)}. --target chooses the columns.")
    return [title for title in columns if title not in ids]


def _sides(sheet: Sheet, cells: list[str] | None, files: list[str], numbers: list[int]) -> list[str]:
    if cells is None:
        return ["train"] * len(files)
    sides = {cell: split_named(cell) or "" for cell in set(cells)}
    for cell, file, number in zip(cells, files, numbers, strict=True):
        if not sides[cell] and (cell or has_picture_suffix(file)):
            raise InputError(f"{sheet.name}, row {number}: the split {cell!r} is not train, val or test")
    return [sides[cell] for cell in cells]


def _once_each(
    sheet: Sheet, task: Task, paths: list[str], labels: np.ndarray, given: np.ndarray, numbers: list[int]
) -> np.ndarray:
    """`given`, less the rows that repeat a picture. What they add is merged into its first row."""
    first: dict[str, int] = {}
    kept = given.copy()
    for row in np.flatnonzero(given).tolist():
        if (earlier := first.setdefault(paths[row], row)) != row:
            if (merged := task.merged(labels[earlier], labels[row])) is None:
                raise InputError(
                    f"{sheet.name}: rows {numbers[earlier]} and {numbers[row]} give one picture different "
                    "targets; "
                    "keep one, or give --task multilabel if each row is one of its tags"
                )
            labels[earlier], kept[row] = merged, False
    return kept


def _groups(cells: list[str]) -> np.ndarray:
    """A picture without a group is alone in its own."""
    return np.unique([plain(cell) or f"\n{row}" for row, cell in enumerate(cells)], return_inverse=True)[1]


def _mention(what: str, rows: list[int], files: Sequence[str], numbers: Sequence[int]) -> None:
    if rows:
        named = ", ".join(f"row {row} ({files[numbers.index(row)]})" for row in rows[:10])
        say(f"{len(rows)} of the table's rows {what}: {named}{', ...' if rows[10:] else ''}")
