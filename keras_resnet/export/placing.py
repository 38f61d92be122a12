"""Putting finished files where the user asked for them."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from keras_resnet.errors import InputError
from keras_resnet.export.options import Target
from keras_resnet.files import atomic

_SAVEDMODEL_PARTS = {"saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra", ".DS_Store"}


def check_places(targets: Sequence[Target]) -> None:
    """Refuse, before any slow work, a place that cannot be written or must not be."""
    for target in targets:
        path = target.path
        if suffix := target.format.suffix:
            if path.suffix.lower() != suffix or path.is_dir():
                raise InputError(f"{path} must be a file whose name ends in {suffix}")
        elif path.is_file() or not {part.name for part in path.glob("*")} <= _SAVEDMODEL_PARTS:
            raise InputError(
                f"{path} holds something other than a SavedModel, which would be lost; choose a new folder"
            )
        folder = next(parent for parent in path.parents if parent.exists())
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(
                f"cannot write in {folder.absolute()} ({error.strerror}); choose another folder"
            ) from error


def place(drafts: Mapping[Path, Path]) -> None:
    """Bring every draft next to its place, then rename them in order: a full disk changes nothing."""
    with ExitStack() as stack:
        for path, draft in reversed(list(drafts.items())):
            shutil.move(draft, stack.enter_context(atomic(path)))
