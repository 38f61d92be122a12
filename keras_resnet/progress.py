"""Progress bars and messages. They go to standard error, which leaves standard output to results."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from keras_resnet.text import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

T = TypeVar("T")

_quiet = ContextVar("quiet", default=False)


@cache
def _console() -> "Console":
    from rich.console import Console  # late, as `predict` mostly says nothing, and must start quickly

    # Markup is off because class and file names pass through here.
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    if not _quiet.get():
        _console().print(printable(message))


@contextmanager
def quiet() -> Iterator[None]:
    """Drop this thread's messages while it does a small part of a larger job."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def libraries_silenced(python_streams: bool = True) -> Iterator[None]:
    """Drop the libraries' logs, warnings and native output; with `python_streams`, all that they print."""
    with ExitStack() as stack:
        nowhere = stack.enter_context(open(os.devnull, "w"))  # noqa: PTH123
        sink = io.StringIO()  # never closed, because a logger made in the meantime keeps writing to it
        # Compiled code writes to the descriptors before it reads any setting, so Python's stream moves off.
        own = (
            sink if python_streams else os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
        )
        for descriptor in (1, 2) if python_streams else (2,):
            (sys.stdout, sys.stderr)[descriptor - 1].flush()
            stack.callback(os.close, saved := os.dup(descriptor))
            stack.callback(os.dup2, saved, descriptor)
            os.dup2(nowhere.fileno(), descriptor)
        stack.enter_context(redirect_stdout(sink if python_streams else sys.stdout))
        stack.enter_context(redirect_stderr(own))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        warnings.filterwarnings("default", module="keras_resnet")
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        yield


def progress_bar() -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = _console()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    return Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)
