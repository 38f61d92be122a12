"""The run folder: what it holds, who may write it, and whether a command may carry on in it."""

import csv
import errno
import io
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, SoftFileLease, Timeout

from keras_resnet.errors import InputError
from keras_resnet.files import PARTIAL_PREFIX, write_json, write_text
from keras_resnet.inference.sources import RUN_MODEL, RUN_RECORD, load_keras
from keras_resnet.progress import say
from keras_resnet.tasks import Task, get_task

FORMAT_VERSION = 2
LATEST_HISTORY = "history-latest.json"
LEASE_SECONDS = 10.0
HISTORY_COLUMNS = (
    "epoch",
    "step",
    "learning_rate",
    "loss",
    "accuracy",
    "val_loss",
    "val_accuracy",
    "seconds",
)

History = list[dict[str, float]]


def write_history(file: Path, history: History) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, HISTORY_COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(history)
    write_text(file, text.getvalue())


@dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A run folder. It can be passed wherever a model is asked for."""

    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path).expanduser())

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def answers(self) -> Path:
        """The logits for the pictures that were held back, from before the last pass until the end."""
        return self.path / "held_back.npy"

    @property
    def search(self) -> Path:
        """Where `compress` keeps its work until it has finished."""
        return self.path / "search"

    @property
    def original(self) -> "Run":
        """Where `train` keeps the model that it compresses to meet a budget."""
        return Run(self.path / "original")

    @property
    def is_run(self) -> bool:
        return (self.path / RUN_RECORD).is_file()

    @property
    def record(self) -> dict[str, Any]:
        """The settings, what was found in the data and, once finished, the result."""
        file = self.path / RUN_RECORD
        try:
            record = json.loads(file.read_bytes())
            version = record["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged, or is not a run's record; choose another folder") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{self} was written by a newer keras-resnet; upgrade the package to open it")
        return record

    @property
    def finished(self) -> bool:
        return self.is_run and "result" in self.record

    @property
    def labels(self) -> list[str]:
        return self.record["data"]["classes"]

    @property
    def task(self) -> Task:
        return get_task(self.record["data"].get("task", "single"))  # version 1 had no other

    @property
    def begun(self) -> bool:
        """Whether it holds work that another run would destroy."""
        return any(map(Path.exists, (self.checkpoint, self.search, self.path / RUN_MODEL))) or self.finished

    @property
    def history(self) -> History:
        if (latest := self.path / LATEST_HISTORY).exists():
            return json.loads(latest.read_bytes())
        with (self.path / "history.csv").open(newline="") as text:
            return [
                {name: json.loads(cell) for name, cell in row.items() if cell} for row in csv.DictReader(text)
            ]

    def load_model(self) -> Any:
        return load_keras(self)[0]

    def write_record(self, record: Mapping[str, Any]) -> None:
        write_json(self.path / RUN_RECORD, {"format_version": FORMAT_VERSION, **record})

    def write_history(self, history: History) -> None:
        latest = self.path / LATEST_HISTORY
        try:
            write_history(self.path / "history.csv", history)
            latest.unlink(missing_ok=True)
        except PermissionError:  # on Windows, a spreadsheet locks the file that it shows
            if not latest.exists():
                say(f"history.csv is open in another program, so the rows go to {LATEST_HISTORY} meanwhile.")
            write_json(latest, history)

    def check_usable(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self} is a file; name a folder for the run")
        visible = [entry for entry in self.path.glob("*") if not entry.name.startswith(".")]
        if visible == [self.original.path]:
            return self.original.check_usable()
        if visible and not self.is_run:
            raise InputError(f"{self} holds other files and is not a run; name a new or empty folder")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its process ends, however it ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = self._acquire()
        except Timeout:
            raise InputError(
                f"another process is writing {self}; wait for it or choose another folder"
            ) from None
        with held:
            for leftover in self.path.glob(f"{PARTIAL_PREFIX}*"):
                shutil.rmtree(leftover)
            yield

    def _acquire(self) -> Any:
        try:
            return FileLock(self.path / ".lock", fallback_to_soft=False).acquire(blocking=False)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
        # This disk has no locks, so the writer keeps renewing a lease, which runs out if it dies.
        return SoftFileLease(self.path / ".lease", lease_duration=LEASE_SECONDS).acquire(
            timeout=2.5 * LEASE_SECONDS
        )

    def stored_settings(self, command: str) -> dict[str, Any] | None:
        """Those of the run that this folder holds, which must be one of `command`; None if it holds none."""
        if not self.begun:
            return None
        settings = self.record["settings"]
        if (stored := "compress" if "compress" in settings else "train") != command:
            budget = " without a budget" if stored == "train" else ", or of `train` with a budget"
            raise InputError(f"{self} holds a run of `{stored}`{budget}; choose another folder")
        return settings

    def check_same(self, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
        """Refuse to mix this folder's run with a different one. A name with a space in it is a digest's."""
        stored, asked = json.loads(json.dumps([stored, asked]))
        changed = [name for name in asked if stored.get(name) != asked[name]]
        said = [f"{n} changed" if " " in n else f"{n} was {stored.get(n)}, is {asked[n]}" for n in changed]
        if said:
            state = "a finished" if self.finished else "an unfinished"
            raise InputError(
                f"{self} holds {state} run that differs: {'; '.join(said)}. Choose another folder"
            )

    def check_same_data(self, fingerprint: str) -> None:
        name = "the pictures or their classes have"
        self.check_same({name: self.record["data"]["fingerprint"]}, {name: fingerprint})
