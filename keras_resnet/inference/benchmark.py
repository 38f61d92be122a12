"""Latency and throughput of a model, without the reading of pictures."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_resnet.data.images import noise
from keras_resnet.errors import InputError
from keras_resnet.inference.runtimes import Runtime, open_runtime
from keras_resnet.resize_rule import ResizeRule

WARM_UP_CALLS = 2  # the first call compiles, and the second may still size buffers
FEWEST_CALLS = 3


@dataclass(frozen=True)
class Benchmark:
    model: str
    runtime: str
    size: tuple[int, int]
    latency_ms: float  # the median for one picture
    latency_p90_ms: float
    calls: int  # how many stand behind the latency
    batch_size: int
    images_per_second: float  # at `batch_size`


def benchmark(
    model: Any,
    *,
    batch_size: int = 16,
    seconds: float = 2.0,
    threads: int | None = None,
    runtime: str | None = None,
) -> Benchmark:
    """Time single pictures for half of `seconds` and full batches for the other half."""
    if batch_size < 1 or not 0 <= seconds < np.inf:
        raise InputError("the batch size must be 1 or more, and the seconds 0 or more")
    opened = model if isinstance(model, Runtime) else open_runtime(model, threads, runtime)
    fixed, *_, channels = opened.shape
    if fixed:
        batch_size = -(-batch_size // fixed) * fixed  # padding would count against the model
    size = opened.size or (opened.resize or ResizeRule()).size
    images = noise((batch_size, *size, channels or 3))
    single = time_calls(lambda: opened(images[:1]), seconds / 2)
    rate = 1000 * batch_size / time_calls(lambda: opened(images), seconds / 2).median_ms
    return Benchmark(opened.name, opened.engine, size, *single, batch_size, rate)


class Timing(NamedTuple):
    median_ms: float
    p90_ms: float
    calls: int


def time_calls(call: Callable[[], Any], seconds: float) -> Timing:
    """After a warm-up."""
    for _ in range(WARM_UP_CALLS):
        call()
    stamps = [time.perf_counter()]
    while len(stamps) <= FEWEST_CALLS or stamps[-1] - stamps[0] < seconds:
        call()
        stamps.append(time.perf_counter())
    median, p90 = np.percentile(np.diff(stamps) * 1000, [50, 90]).tolist()
    return Timing(median, p90, len(stamps) - 1)
