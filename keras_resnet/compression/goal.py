"""What the user asks of `compress`. Checking it starts no framework."""

import math
from dataclasses import dataclass, field
from typing import Any

from keras_resnet.environment import require
from keras_resnet.errors import InputError, KerasResNetError, check_choice, check_number, positive
from keras_resnet.export.formats import FORMATS
from keras_resnet.training.run import Run

MEGABYTE = 10**6
# Memory is measured exactly, so it gets back most of the margin that the search keeps for timing.
EXACTNESS = 1.1
RUINOUS_LOSS = 3  # points


class TargetMissed(KerasResNetError):
    """The search ended short of its target. `run` holds the best model that it found."""

    def __init__(self, run: Run, reasons: list[str]) -> None:
        super().__init__(
            f"the target was not met: {'; '.join(reasons)}. The best model found is in {run}; "
            "try an easier target in another folder, or for accuracy more minutes or pictures"
        )
        self.run = run


@dataclass(frozen=True)
class Measures:
    """Of a network's int8 file."""

    latency_ms: float
    speedup: float  # over the original's int8 file, timed in turns with it
    bytes: int
    arena_bytes: int | None = field(default=None, kw_only=True)  # in TFLite Micro, where memory is limited


@dataclass(frozen=True)
class Goal:
    speedup: float | None = None
    latency_ms: float | None = None
    size_mb: float | None = None
    max_loss: float | None = None  # in the task's points, such as those of top-1
    minutes: float | None = None
    format: str = "onnx"
    threads: int | None = None
    memory_kb: float | None = None

    def __post_init__(self) -> None:
        if self.only_accuracy and self.max_loss is None:
            raise InputError("give a target: --speedup, --latency-ms, --size-mb, --memory-kb or --max-loss")
        for name, least in (
            ("speedup", 1),
            ("latency_ms", 0),
            ("size_mb", 0),
            ("memory_kb", 0),
            ("minutes", 0),
        ):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), least, ends="()")
        check_number("max_loss", self.max_loss or 0, 0, 100, ends="[)")
        check_choice(
            "format", self.format, [name for name, one in FORMATS.items() if "int8" in one.precisions]
        )
        if self.memory_kb and self.format != "tflite":
            raise InputError("a memory limit is for TFLite Micro; leave out the format, or give tflite")
        if self.threads is not None:
            positive("threads", self.threads)

    @classmethod
    def asked(cls, format: str | None = None, **targets: Any) -> "Goal":
        """With the format that the targets imply, and only if the tools that measure it are installed."""
        goal = cls(format=format or ("tflite" if targets.get("memory_kb") else "onnx"), **targets)
        require("export", "compress")
        if goal.memory_kb:
            require("microcontroller", "a memory limit")
        return goal

    @property
    def only_accuracy(self) -> bool:
        return self.speedup is self.latency_ms is self.size_mb is self.memory_kb is None

    def time_to_spare(self, measures: Measures) -> float:
        """How many times more pixels the file could take. Under 1 it is too slow, or too hungry."""
        spare = [measures.speedup / self.speedup] if self.speedup else []
        spare += [self.latency_ms / measures.latency_ms] if self.latency_ms else []
        if self.memory_kb and measures.arena_bytes:
            spare.append(EXACTNESS * 1024 * self.memory_kb / measures.arena_bytes)
        return min(spare, default=math.inf)

    def misses(self, measures: Measures, loss: float | None = None, sure_loss: float = 0) -> list[str]:
        """`sure_loss` is the low end of the loss's confidence interval."""
        missed = []
        if self.speedup and measures.speedup < self.speedup:
            missed.append(f"it is {measures.speedup:.2f}× as fast, not {self.speedup:g}×")
        if self.latency_ms and measures.latency_ms > self.latency_ms:
            missed.append(f"it takes {measures.latency_ms:.3g} ms, not {self.latency_ms:g}")
        if self.size_mb and measures.bytes > self.size_mb * MEGABYTE:
            missed.append(f"its int8 file has {measures.bytes / MEGABYTE:.3g} MB, not {self.size_mb:g}")
        if self.memory_kb and (arena := (measures.arena_bytes or 0) / 1024) > self.memory_kb:
            missed.append(f"it needs {arena:.0f} KiB of memory, not {self.memory_kb:g}")
        if self.max_loss is not None and loss is not None and round(loss, 6) > self.max_loss:
            missed.append(f"it loses {loss:.1f} points, not {self.max_loss:g}")
        if self.max_loss is None and sure_loss > RUINOUS_LOSS:
            missed.append(f"it loses {loss:.1f} points, which only --max-loss can allow")
        return missed
