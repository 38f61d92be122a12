"""Folders of pictures as people really keep them."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from keras_resnet.data.decoding import RAW_SUFFIXES, looks_like_picture
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.progress import say
from keras_resnet.tasks.cells import spellings
from keras_resnet.text import plain, some

SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".ppm", ".pgm", ".pbm", ".jp2", ".tga"),
}
UNREADABLE_SUFFIXES = {*RAW_SUFFIXES, ".dcm", ".psd", ".svg", ".exr", ".jxl", ".pdf", ".npy", ".nii", ".eps"}
SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_TOOL_FOLDERS = {".ipynb_checkpoints", ".git", ".thumbnails", ".venv", ".cache", ".AppleDouble", ".dvc"}
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "tst", "holdout"), "test"),
}

_SPLIT_FOLDER = re.compile(
    rf"(?:(?:seg|images?|data)[ _-]?)?({'|'.join(SPLIT_NAMES)})"
    r"(?:[ _-]?(?:set|data|dataset|images|imgs|\d+))?"
)

_DATE = re.compile(r"(19|20)\d\d(\b|_|\d{4}$)")

ClassFolders = dict[str, list[str]]


class NoClassFolders(InputError):
    """The folder's pictures, if any, are not sorted into classes."""


def split_named(name: str) -> str | None:
    """Which of train, val and test a folder or a cell means."""
    return SPLIT_NAMES[match[1]] if (match := _SPLIT_FOLDER.fullmatch(name.strip().lower())) else None


def find_pictures(folder: StrPath) -> list[Path]:
    """Every picture at any depth, through links, in a fixed order."""
    return list(map(Path, walk_pictures(folder)))


def walk_pictures(folder: StrPath) -> Iterator[str]:
    return _walk(_existing(folder), frozenset())


def read_folder(folder: StrPath, known: Collection[str] = ()) -> Dataset:
    """A folder of class folders, or of splits that hold class folders. `known` are a model's class names."""
    root = _existing(folder).absolute() if Path(folder) == Path() else _existing(folder)
    found = _splits_in(root, set(map(plain, known)))
    usual = spellings(
        name for _, split in sorted(found.items(), key=lambda pair: pair[0] != "train") for name in split
    )
    usual |= {name: name for name in usual.keys() & set(known)}
    for name in sorted(name for name in usual if name != usual[name]):
        say(f"Taking the folder {name!r} as the class {usual[name]!r}.")
    classes = tuple(sorted(set(usual.values())))
    index = {name: position for position, name in enumerate(classes)}
    splits, inside = {}, _prefix_length(root)
    for split_name, split in found.items():
        paths = [path for pictures in split.values() for path in pictures]
        labels = np.repeat(
            [index[usual[name]] for name in split], [len(pictures) for pictures in split.values()]
        )
        names = [path[inside:].replace(os.sep, "/") for path in paths]
        splits[split_name] = Split(paths, labels, names)
    return Dataset(classes, splits)


def _splits_in(root: Path, known: set[str]) -> dict[str, ClassFolders]:
    subfolders = _class_folders(root)
    if not subfolders:
        tables = sorted(file.name for suffix in ("csv", "tsv") for file in root.glob(f"*.{suffix}"))
        fix = (
            f"give a table, such as {root / tables[0]}" if tables else "put each class in a folder of its own"
        )
        raise NoClassFolders(f"{root} has no class folders with pictures; {fix}")
    if known >= set(map(plain, subfolders)) and not any(map(split_named, subfolders)):
        return {"train": subfolders}
    if splits := _split_folders(root, subfolders):
        return splits
    inner = {name: _inner_folders(root, pictures) for name, pictures in subfolders.items()}
    if len(inner) == 1 and "" not in next(iter(inner.values())):
        return _splits_in(
            root / Path(next(iter(subfolders.values()))[0]).relative_to(root).parts[0], known
        )  # a wrapper
    if len(inner) > 1 and all(split_named(name) for names in inner.values() for name in names):
        for label, names in inner.items():  # cat/train, cat/val, dog/train, ...
            for name, pictures in names.items():
                splits.setdefault(split_named(name) or "", {}).setdefault(label, []).extend(pictures)
        return splits
    counts = Counter(plain(name) for names in inner.values() for name in names if not _DATE.match(name))
    repeated = sorted(name for name, count in counts.items() if count > max(1, len(inner) / 2))
    if len(repeated) > 1 and "" not in counts:
        raise InputError(
            f"the classes in {root} could be {some(inner)}, or the folders that each of them holds, "
            f"{some(repeated)}; "
            "keep only one of those levels, call the outer folders train, val and test, "
            "or list the pictures in a table"
        )
    return {"train": subfolders}


def _inner_folders(root: Path, pictures: list[str]) -> ClassFolders:
    """A subfolder's pictures by the folder that they lie in there; "" for the subfolder itself."""
    inner: ClassFolders = {}
    inside = _prefix_length(root)
    for picture in pictures:
        _, first, *rest = picture[inside:].split(os.sep, 2)
        inner.setdefault(first if rest else "", []).append(picture)
    return inner


def _prefix_length(root: Path) -> int:
    """Pictures' paths are cut as text, as a million `Path`s take most of a minute to make."""
    return len(os.path.join(root, ""))  # noqa: PTH118


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122


def _existing(folder: StrPath) -> Path:
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise InputError(f"{folder} is not a folder" if path.exists() else f"{folder} does not exist")
    return path


def _entries(folder: StrPath) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [e for e in entries if not _is_hidden(e) and e.name not in SYSTEM_FOLDERS]
    return sorted(visible, key=lambda entry: entry.name)


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    return entry.name.startswith(".") and not (
        entry.name[1:2].isdigit() and _is_folder(entry)
    )  # a calibre, .22


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()  # a link may lead to itself


def _is_picture(entry: os.DirEntry[str]) -> bool:
    # A dead link stays, to be reported as unreadable.
    if not (entry.is_symlink() or entry.is_file()) or _is_folder(entry):
        return False
    suffix = _suffix(entry.name)
    return suffix in SUFFIXES or (not suffix[1:].isalpha() and looks_like_picture(entry))


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:  # a link that leads back up
        return
    for entry in _entries(folder):
        if _is_folder(entry):
            yield from _walk(Path(entry), ancestors | {real})
        elif _is_picture(entry):
            yield entry.path


def _class_folders(folder: Path) -> ClassFolders:
    above = frozenset([folder.resolve(), *folder.resolve().parents])
    found: ClassFolders = {}
    empty = []
    for entry in filter(_is_folder, _entries(folder)):
        if pictures := list(_walk(Path(entry), above)):
            # macOS stores accents apart from their letters.
            found.setdefault(unicodedata.normalize("NFC", entry.name), []).extend(pictures)
        else:
            empty.append(entry.name)
        suffixes = Counter(_suffix(name) for name in os.listdir(entry) if name[0] != ".")  # noqa: PTH208
        for suffix in sorted(suffixes.keys() & UNREADABLE_SUFFIXES):
            say(
                f"Passing over {suffixes[suffix]} {suffix} files in {entry.path}; convert them to PNG, "
                "TIFF or JPEG."
            )
    hidden = [one for one in folder.glob(".[!0-9]*") if one.is_dir() and one.name not in _TOOL_FOLDERS]
    if found and (hidden := [one for one in hidden if any(_walk(one, above))]):
        say(f"Passing over hidden folders in {folder}: {some(one.name for one in hidden)}.")
    if found and empty:
        say(f"Passing over folders in {folder} that hold no readable pictures: {some(empty)}.")
    if found and (loose := sum(map(_is_picture, _entries(folder)))):
        say(f"Passing over {loose} pictures that lie in {folder} outside any class folder.")
    return found


def _split_folders(root: Path, subfolders: ClassFolders) -> dict[str, ClassFolders]:
    """Empty where the subfolders are classes: a class may well be called `train` or `valid`."""
    named = {name: split for name in subfolders if (split := split_named(name))}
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
        classes = _class_folders(root / name)
        if len(classes) == 1 and split_named(only := next(iter(classes))) == split:  # as unzipping leaves it
            classes = _class_folders(root / name / only) or classes
        if classes:
            if split in splits:
                raise InputError(f"{root} has two {split} folders, one of them {name}; merge or rename one")
            splits[split] = classes
            used.add(name)
    if splits and (others := sorted(subfolders.keys() - used)):
        say(f"Passing over {', '.join(others)} in {root}: not a split that holds class folders.")
    return splits
