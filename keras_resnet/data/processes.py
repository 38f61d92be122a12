"""Make arrays in worker processes. Loky's do not run the user's script again."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_resnet.data.parallel import THREADS

IDLE_SECONDS = 30  # after which a worker ends, even one whose parent was killed


def in_a_process(make: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
    """The array comes back in a file, which each waiting thread reads for itself. A pipe has one reader."""
    from loky import get_reusable_executor
    from loky.backend import resource_tracker

    with tempfile.TemporaryDirectory(prefix="keras-resnet-") as folder:
        resource_tracker.register(folder, "folder")  # which removes it after a kill
        try:
            file = Path(folder, "batch.npy")
            get_reusable_executor(THREADS, timeout=IDLE_SECONDS).submit(
                _save, Path.cwd(), file, make, *arguments
            ).result()
            return np.load(file)
        finally:
            resource_tracker.unregister(folder, "folder")


def _save(here: Path, file: Path, make: Callable[..., np.ndarray], *arguments: Any) -> None:
    os.chdir(here)  # the worker may be older than the caller's move to this folder
    np.save(file, make(*arguments))
