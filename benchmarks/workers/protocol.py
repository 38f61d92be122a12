"""A worker's side of the conversation with the harness."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any


def report(**figures: float) -> None:
    print("RESULT", json.dumps(figures), flush=True)


def serve(work: Callable[[], Any], repeats: int) -> None:
    """Warm up, then time `work` once for each line of input. It does its job `repeats` times."""
    work()
    report(ready=1)
    for _ in sys.stdin:
        began = time.perf_counter()
        work()
        report(seconds=(time.perf_counter() - began) / repeats)
