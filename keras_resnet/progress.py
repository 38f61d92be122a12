"""Progress bars and messages. They go to standard error, which leaves standard output to results."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn as Bar
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from keras_resnet.text import printable

T = TypeVar("T")

# Markup is off because class and file names pass through here.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_hushed = ContextVar("hushed", default=False)


def say(message: str) -> None:
    if not _hushed.get():
        console.print(printable(message))


@contextmanager
def hushed() -> Iterator[None]:
    """Drop this thread's messages while it does a small part of a larger job."""
    token = _hushed.set(True)
    try:
        yield
    finally:
        _hushed.reset(token)


def progress_bar() -> Progress:
    columns = (
        TextColumn("{task.description}", markup=False),
        Bar(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    return Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)
