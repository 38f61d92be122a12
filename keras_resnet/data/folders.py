"""Folders of pictures as people really keep them."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from keras_resnet.data.decoding import looks_like_picture
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.progress import say

SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".ppm", ".pgm", ".pbm", ".jp2"),
}
SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_SPLIT_FOLDER = re.compile(rf"(?:seg_)?({'|'.join(SPLIT_NAMES)})(?:[ _-]?(?:set|data|images))?")

ClassFolders = dict[str, list[str]]


def find_pictures(folder: StrPath) -> list[Path]:
    """Every picture at any depth, through links, in a fixed order."""
    return [Path(path) for path in _walk(_existing(folder), frozenset())]


def read_folder(folder: StrPath) -> Dataset:
    """A folder of class folders, or of splits that hold class folders."""
    root = _existing(folder)
    subfolders = _class_folders(root)
    if not subfolders:
        raise InputError(
            f"{folder} has no class folders with pictures; put each class in a folder of its own"
        )
    found = _split_folders(root, subfolders) or {"train": subfolders}
    classes = tuple(sorted({name for split in found.values() for name in split}))
    index = {name: position for position, name in enumerate(classes)}
    splits = {}
    for split_name, split in found.items():
        paths = [path for pictures in split.values() for path in pictures]
        labels = np.repeat([index[name] for name in split], [len(pictures) for pictures in split.values()])
        names = [Path(path).relative_to(root).as_posix() for path in paths]
        splits[split_name] = Split(paths, labels, names)
    return Dataset(classes, splits)


def _existing(folder: StrPath) -> Path:
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise InputError(f"{folder} is not a folder" if path.exists() else f"{folder} does not exist")
    return path


def _entries(folder: StrPath) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [e for e in entries if not e.name.startswith(".") and e.name not in SYSTEM_FOLDERS]
    return sorted(visible, key=lambda entry: entry.name)


def _is_picture(entry: os.DirEntry[str]) -> bool:
    if not entry.is_file() and Path(entry).exists():  # A dead link stays, to be reported as unreadable.
        return False
    suffix = Path(entry.name).suffix.lower()
    return suffix in SUFFIXES or (not suffix[1:].isalpha() and looks_like_picture(entry))


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:  # a link that leads back up
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _walk(Path(entry), ancestors | {real})
        elif _is_picture(entry):
            yield entry.path


def _class_folders(folder: Path) -> ClassFolders:
    above = frozenset([folder.resolve(), *folder.resolve().parents])
    found: ClassFolders = {}
    for entry in _entries(folder):
        if entry.is_dir() and (pictures := list(_walk(Path(entry), above))):
            # macOS stores accents apart from their letters.
            found.setdefault(unicodedata.normalize("NFC", entry.name), []).extend(pictures)
    if found and (loose := sum(map(_is_picture, _entries(folder)))):
        say(f"Passing over {loose} pictures that lie in {folder} outside any class folder.")
    return found


def _split_folders(root: Path, subfolders: ClassFolders) -> dict[str, ClassFolders]:
    """Empty where the subfolders are classes: a class may well be called `train` or `valid`."""
    matches = {name: _SPLIT_FOLDER.fullmatch(name.lower()) for name in subfolders}
    named = {name: SPLIT_NAMES[match[1]] for name, match in matches.items() if match}
    if len(named) < min(2, len(subfolders)):
        for name in named:
            if not any(map(_is_picture, _entries(root / name))) and len(_class_folders(root / name)) > 1:
                raise InputError(
                    f"{root / name} may be a split or a class; if a split, give that folder itself or call "
                    "the held-out one val; if a class, rename it"
                )
        return {}
    splits: dict[str, ClassFolders] = {}
    used = set()
    for name, split in named.items():
        if classes := _class_folders(root / name):
            if split in splits:
                raise InputError(f"{root} has two {split} folders, one of them {name}; merge or rename one")
            splits[split] = classes
            used.add(name)
    if splits and (others := sorted(subfolders.keys() - used)):
        say(f"Passing over {', '.join(others)} in {root}: not a split that holds class folders.")
    return splits
