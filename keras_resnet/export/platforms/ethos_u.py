"""Arm's Ethos-U: the microcontroller's file, compiled by Vela."""

import csv
import math
import subprocess
import sys
import tempfile
from pathlib import Path

from keras_resnet.export.formats import TFLITE
from keras_resnet.export.platforms import microcontroller
from keras_resnet.export.platforms.delivery import Checked, Delivery
from keras_resnet.export.report import ExportError

ACCELERATOR = "ethos-u55-128"
COMPILED = "model_vela.tflite"
BOOKKEEPING_BYTES = 2**13  # in the arena, beside the tensors that Vela counts


def deliver(file: Checked) -> Delivery:
    with tempfile.TemporaryDirectory() as scratch:
        (source := Path(scratch, "model.tflite")).write_bytes(microcontroller.bare(file.path))
        options = ["--output-dir", scratch, "--accelerator-config", ACCELERATOR, "--optimise", "Size"]
        done = subprocess.run(
            [sys.executable, "-m", "ethosu.vela", source, *options], capture_output=True, text=True
        )
        if done.returncode:
            reason = (done.stdout + done.stderr).strip().rpartition("\n")[2]
            raise ExportError(f"Vela cannot compile {file.name} ({reason}); try a plain ResNet")
        compiled = Path(scratch, COMPILED)
        if left := sorted(set(TFLITE.writer.operators(compiled)) - {"CUSTOM"}):
            raise ExportError(f"Vela leaves {', '.join(left)} to the CPU; use the platform microcontroller")
        (summary,) = csv.DictReader(next(Path(scratch).glob("*summary*.csv")).read_text().splitlines())
        content = compiled.read_bytes()
    latency, megahertz = 1000 * float(summary["inference_time"]), float(summary["core_clock"]) / 1e6
    arena = math.ceil(1024 * float(summary["sram_memory_used"])) + BOOKKEEPING_BYTES
    checked = (
        f"Vela put every operator on the NPU. For an {ACCELERATOR} at {megahertz:.0f} MHz it estimates "
        f"{latency:.3g} ms, with {len(content) / 1024:.0f} KiB of flash and {arena / 1024:.0f} KiB of RAM."
    )
    usage = f"{microcontroller.USAGE}\n\nFor another NPU: vela {file.name} --accelerator-config NAME"
    files = microcontroller.sources(content, file.card, ["ETHOS_U"], arena) | {COMPILED: content}
    figures = {
        "accelerator": ACCELERATOR,
        "estimated_ms": latency,
        "flash_bytes": len(content),
        "arena_bytes": arena,
    }
    return Delivery(checked, usage, files, figures)
