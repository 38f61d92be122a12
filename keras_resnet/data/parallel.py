"""Work ahead on threads, in order and in bounded memory. Pillow decodes without holding the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def usable_cores() -> int:
    # In a container the machine may have far more cores than this process is given.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


THREADS = min(usable_cores(), 16)


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], ahead: int = 64, threads: int = THREADS
) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:  # `cancel_futures` fails if Python is already ending
            future.cancel()
        pool.shutdown(wait=False)
