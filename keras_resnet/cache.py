"""Results that are slow to make and can be made again, kept between commands."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from keras_resnet.files import atomic, cache_folder

KEPT = 12  # files of one kind
WORTH_KEEPING = 2.0  # seconds of work

Arrays = dict[str, np.ndarray]


def remembered(
    kind: str, key: str, work: Callable[[], Arrays], still_true: Callable[[Arrays], bool] = lambda _: True
) -> Arrays:
    """What `work` gives. A cache that is damaged, or cannot be written, costs only time."""
    file = cache_folder() / kind / f"{key}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(file) as stored:
        if still_true(found := dict(stored)):
            mark_used(file)
            return found
    began, found = time.monotonic(), work()
    if time.monotonic() - began > WORTH_KEEPING:
        with suppress(OSError):
            make_room(file)
            with atomic(file) as draft:
                np.savez(draft, allow_pickle=False, **found)
    return found


def mark_used(file: Path) -> None:
    with suppress(OSError):
        file.touch()


def make_room(file: Path) -> None:
    """Drop the files beside it that were used longest ago. They tell of the user's data, so are private."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    for old in sorted(file.parent.glob(f"*{file.suffix}"), key=lambda one: -one.stat().st_mtime)[KEPT - 1 :]:
        old.unlink(missing_ok=True)
