"""Take turns between contestants, each in a process of its own, and compare their times round by round."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

WORKERS = Path(__file__).with_name("workers")


@dataclass
class Contestant:
    """A command that warms up once, then answers each line on its input with a timed round."""

    name: str
    command: Sequence[Any]
    env: Mapping[str, str] = field(default_factory=dict)
    rounds: list[dict[str, float]] = field(default_factory=list)

    def start(self) -> None:
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, self.command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
            env=os.environ | dict(self.env),
        )

    def answer(self) -> dict[str, float]:
        for line in self.process.stdout:
            if line.startswith("RESULT "):
                return json.loads(line.removeprefix("RESULT "))
        return {}

    def stop(self) -> float:
        """Wait for the end, and return the peak memory in MB."""
        self.process.stdin.close()
        self.process.stdout.read()
        _, status, usage = os.wait4(self.process.pid, 0)
        if status:
            self.errors.seek(0)
            sys.exit(f"{self.name} failed:\n{self.errors.read()[-3000:]}")
        return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)

    def play(self) -> None:
        print(file=self.process.stdin, flush=True)
        self.rounds.append(self.answer() or {"peak_mb": self.stop()})


def race(work: str, contestants: Sequence[Contestant], rounds: int) -> list[dict[str, Any]]:
    """Print and return a row each. The first contestant is ours; `ratio` is how many times faster it was."""
    for contestant in contestants:
        contestant.start()
    for contestant in contestants:
        contestant.answer() or contestant.stop()
    for _ in range(rounds):
        for contestant in contestants:
            contestant.play()
    for contestant in contestants:
        contestant.rounds[0]["peak_mb"] = contestant.stop()
    rows = [_row(work, contestant, contestants[0]) for contestant in contestants]
    print(f"\n{work}")
    for row in rows:
        ratio = f"{row['ratio']:.2f}× ({row['least']:.2f}–{row['most']:.2f})"
        print(
            f"  {row['who']:40}{row['seconds']:10.4f} s  {ratio}  {row['peak_mb']:.0f} MB",
            flush=True,
        )
    return rows


def _row(work: str, contestant: Contestant, ours: Contestant) -> dict[str, Any]:
    ratios = [a["seconds"] / b["seconds"] for a, b in zip(contestant.rounds, ours.rounds, strict=True)]
    names = {name for played in contestant.rounds for name in played}
    medians = {
        name: statistics.median(r[name] for r in contestant.rounds if name in r) for name in sorted(names)
    }
    spread = {"ratio": statistics.median(ratios), "least": min(ratios), "most": max(ratios)}
    return {"work": work, "who": contestant.name} | {
        k: float(f"{v:.4g}") for k, v in (medians | spread).items()
    }
