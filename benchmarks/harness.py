"""Take turns between contestants, each in a process of its own, and compare their times round by round."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parents[1]
WORKERS = Path(__file__).with_name("workers")
THREADS = len(os.sched_getaffinity(0))
PAUSE = 0.05  # for the last contestant's threads to stop spinning
COMMON = {
    "OMP_NUM_THREADS": str(THREADS),
    "CI": "true",  # or OpenVINO and NNCF send usage reports
    "PYTHONDONTWRITEBYTECODE": "",  # or each start would compile its libraries again
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # contestants share one GPU
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}

Row = dict[str, Any]


def enter_the_peers_environment(folder: Path) -> None:
    """Ours runs there too, so that all contestants have the same libraries."""
    python, stamp = folder / "bin" / "python", folder / "installed"
    if not stamp.exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--editable", f"{PROJECT}[benchmarks]"], check=True)
        # keras-hub 0.32 cannot be imported beside Keras 3.16, so it alone gets an older one.
        older = ["--no-deps", "--upgrade", "--target", folder / "for-hub", "keras<3.16"]
        subprocess.run([python, "-m", "pip", "install", *older], check=True)
        stamp.touch()
    if Path(sys.prefix).resolve() != folder.resolve():
        os.execv(python, [python, *sys.argv])


def worker(name: str, *arguments: Any) -> list[Any]:
    return [sys.executable, WORKERS / f"{name}.py", *arguments]


def ours(*arguments: Any) -> list[Any]:
    return [sys.executable, "-m", "keras_resnet", *arguments]


@dataclass
class Contestant:
    name: str
    command: Sequence[Any]
    env: Mapping[str, str] = field(default_factory=dict)
    rounds: list[dict[str, Any]] = field(default_factory=list)
    allowed_status: int = 0  # besides 0

    def launch(self) -> None:
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115

        def filled(part: Any) -> str:
            return str(part).replace("{round}", str(len(self.rounds)))

        self.process = subprocess.Popen(
            list(map(filled, self.command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | COMMON | {name: filled(value) for name, value in self.env.items()},
        )

    def wait(self) -> float:
        """Wait for the end, and return the peak memory in MB."""
        self.process.stdin.close()
        self.errors.write(self.process.stdout.read())
        _, status, usage = os.wait4(self.process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, self.allowed_status):
            self.errors.seek(0)
            sys.exit(f"{self.name} failed:\n{self.errors.read()[-3000:]}")
        return usage.ru_maxrss / 2**10

    def run(self) -> None:
        """Run once, untimed."""
        self.launch()
        self.wait()


class Server(Contestant):
    """A worker that warms up once, then answers each line on its input with a timed round."""

    def answer(self) -> dict[str, Any]:
        for line in self.process.stdout:
            if line.startswith("RESULT "):
                return json.loads(line.removeprefix("RESULT "))
            self.errors.write(line)
        self.wait()
        sys.exit(f"{self.name} ended without an answer")

    def play(self) -> None:
        print(file=self.process.stdin, flush=True)
        self.rounds.append(self.answer())


@dataclass
class Command(Contestant):
    """A whole process in each round. `read` takes more figures from its lines and when each came."""

    read: Callable[[list[tuple[float, str]]], dict[str, Any]] = lambda lines: {}

    def play(self) -> None:
        began = time.perf_counter()
        self.launch()
        lines = [(time.perf_counter() - began, line) for line in self.process.stdout]
        self.errors.writelines(line for _, line in lines)
        peak = self.wait()
        self.rounds.append({"seconds": time.perf_counter() - began, "peak_mb": peak} | self.read(lines))


def reported(lines: list[tuple[float, str]]) -> Row:
    """For `Command.read`: the figures that a worker gave."""
    return json.loads(next(line for _, line in lines if line.startswith("RESULT ")).removeprefix("RESULT "))


def race(work: str, contestants: Sequence[Server | Command], rounds: int) -> list[Row]:
    """Print and return a row each. The first contestant is ours; `ratio` is how many times faster it was."""
    servers = [contestant for contestant in contestants if isinstance(contestant, Server)]
    for server in servers:
        server.launch()
    for server in servers:
        server.answer()
    for turn in range(rounds):
        for contestant in contestants[:: -1 if turn % 2 else 1]:
            time.sleep(PAUSE)
            contestant.play()
    for server in servers:
        server.rounds[0]["peak_mb"] = server.wait()
    return tabulate(work, contestants)


def tabulate(work: str, contestants: Sequence[Contestant]) -> list[Row]:
    rows = [_row(work, contestant, contestants[0]) for contestant in contestants]
    print(f"\n{work}")
    for row in rows:
        ratio = f"{row['ratio']:.2f}× ({row['least']:.2f}–{row['most']:.2f})"
        shares = "".join(
            f"  {name} {row[name]:.1%}" for name in ("top1", "agreement", "waiting") if name in row
        )
        print(
            f"  {row['who']:48}{row['seconds']:9.4g} s  {ratio}  {row['peak_mb']:.0f} MB{shares}", flush=True
        )
    return rows


def _row(work: str, contestant: Contestant, first: Contestant) -> Row:
    ratios = [a["seconds"] / b["seconds"] for a, b in zip(contestant.rounds, first.rounds, strict=True)]
    figures = {"ratio": statistics.median(ratios), "least": min(ratios), "most": max(ratios)}
    for name, value in contestant.rounds[0].items():
        if isinstance(value, int | float):
            figures[name] = statistics.median(played[name] for played in contestant.rounds if name in played)
    return {"work": work, "who": contestant.name} | {k: float(f"{v:.4g}") for k, v in figures.items()}
