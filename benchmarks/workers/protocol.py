"""A worker's side of the conversation with the harness."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

sys.modules["openvino_telemetry"] = None  # importing it now fails, which OpenVINO and NNCF allow for


def report(**figures: float) -> None:
    print("\nRESULT", json.dumps(figures), flush=True)


def serve(work: Callable[[], Any], repeats: int = 1, **figures: float) -> None:
    """Warm up, then time `work` once for each line of input. It does its job `repeats` times.

    If it returns a dict, those figures are reported too, and may replace the seconds.
    """
    work()
    report(ready=1)
    for _ in sys.stdin:
        began = time.perf_counter()
        own = work()
        timed = {"seconds": (time.perf_counter() - began) / repeats}
        report(**timed | figures | (own if isinstance(own, dict) else {}))
