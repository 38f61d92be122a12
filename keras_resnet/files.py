"""Atomic writes: a reader sees the old file or the new one, never a part of either."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

StrPath = str | os.PathLike[str]
PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which replaces `path` if the block succeeds."""
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not a temporary folder: that is private, and on Windows a file keeps its folder's permissions.
    (scratch := target.with_name(PARTIAL_PREFIX + uuid.uuid4().hex[:12])).mkdir()
    try:
        draft = Path(scratch, target.name)
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
        if draft.is_dir() and target.is_dir():
            # A rename cannot replace a folder that holds files.
            target.rename(Path(scratch, f"{target.name}.replaced"))
        draft.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: StrPath, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def to_json(value: Any, indent: int | None = None) -> str:
    """With null for NaN, which is not JSON."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=indent)


def write_json(path: StrPath, value: Any) -> None:
    write_text(path, to_json(value, indent=2) + "\n")


def stamp_of(path: StrPath) -> str:
    """Changes whenever the file does, and costs no reading of it."""
    whole = os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111
    try:
        status = os.stat(whole)  # noqa: PTH116
    except OSError:
        return ascii(whole)
    return f"{whole!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def cache_folder() -> Path:
    """Where results that can be made again are kept between runs."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "keras_resnet")
    return Path(os.environ.get("KERAS_RESNET_CACHE") or default).expanduser()
