"""Finding the picture that a cell names: with or without its folders or extension, from any system."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from keras_resnet.data.folders import SUFFIXES, split_named, walk_pictures

Parts = tuple[str, ...]


def _parts(path: str) -> Parts:
    spelled = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return tuple(part for part in spelled.split("/") if part not in ("", "."))


def _stem(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix in SUFFIXES else name


def _key(name: str) -> str:
    """A spreadsheet drops an id's leading zeros, and pandas may add ".0"."""
    stem = _stem(name)
    return str(int(number[1])) if (number := re.fullmatch(r"([0-9]{1,30})(\.0)?", stem)) else stem


def has_picture_suffix(cell: str) -> bool:
    return _stem(cell.lower()) != cell.lower()


class FileIndex:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._prefix = os.path.join(self.folder, "")  # noqa: PTH118

    def exactly(self, cell: str) -> str | None:
        """The file, if the cell is its path. This walks no folder."""
        path = os.path.normpath(os.path.join(self._prefix, os.path.expanduser(cell.replace("\\", "/"))))  # noqa: PTH111, PTH118
        return path if cell and os.path.isfile(path) else None  # noqa: PTH113

    def find(self, cell: str, hints: Sequence[str] = ()) -> list[str]:
        """The files that fit best. Among equals, those in a folder that one of the `hints` names."""
        if path := self.exactly(cell):
            return [path]
        if not (wanted := _parts(cell)):
            return []
        absolute = re.match(r"[A-Za-z]:|[/\\~]|\.\.", cell)
        ranked = defaultdict(list)
        for path in self._by_key.get(_key(wanted[-1]), ()):
            own = _parts(self.name(path))
            pairs = zip(reversed(wanted[:-1]), reversed(own[:-1]), strict=False)
            shared = next(
                (n for n, (a, b) in enumerate(pairs) if a != b), whole := min(len(wanted), len(own)) - 1
            )
            # cats/1.jpg is not dogs/1.jpg, but C:\photos\1.jpg may have moved here.
            if shared == whole or (absolute and wanted[-2 - shared] not in self._folders):
                hinted = [hint in own[:-1] or hint in map(split_named, own[:-1]) for hint in hints]
                ranked[shared, own[-1] == wanted[-1], _stem(own[-1]) == _stem(wanted[-1]), *hinted].append(
                    path
                )
        return ranked[max(ranked)] if ranked else []

    def name(self, path: str) -> str:
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in walk_pictures(self.folder):
            found[_key(_parts(path.rpartition(os.sep)[2])[-1])].append(path)
        return found

    @cached_property
    def _folders(self) -> set[str]:
        return {
            part for paths in self._by_key.values() for path in paths for part in _parts(self.name(path))[:-1]
        }
