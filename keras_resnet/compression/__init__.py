"""Find a smaller ResNet that does a model's job: cut it down, teach it, and time it in its runtime."""

from pathlib import Path
from typing import Any

from keras_resnet.compression.goal import Goal, TargetMissed
from keras_resnet.data.datasets import Data, check_exists
from keras_resnet.errors import InputError
from keras_resnet.export.formats import FORMATS
from keras_resnet.files import StrPath
from keras_resnet.inference.on_tensorflow import on_tensorflow
from keras_resnet.inference.sources import locate
from keras_resnet.training.devices import prefer_fast_kernels
from keras_resnet.training.request import check_seed
from keras_resnet.training.run import Run

__all__ = ["Goal", "TargetMissed", "compress"]


def compress(
    model: Any,
    data: Data,
    out: StrPath = "runs/compressed",
    *,
    speedup: float | None = None,
    latency_ms: float | None = None,
    size_mb: float | None = None,
    memory_kb: float | None = None,
    max_loss: float | None = None,
    minutes: float | None = None,
    format: str | None = None,
    threads: int | None = None,
    unlabelled: StrPath | None = None,
    images: StrPath | None = None,
    seed: int = 0,
) -> Run:
    """Write a smaller ResNet into the run folder `out`. Calling it again resumes, or returns the result.

    Every target is of the int8 file. If one is missed, the best model is kept and `TargetMissed` is raised.

    Args:
        model: A run folder, a `.keras` file or a Keras model that holds one of our networks.
        data: The model's labelled pictures, in any form that `train` takes.
        speedup: How many times lower the latency must be than that of the model's own int8 file.
        latency_ms: The most time for one picture, on this machine.
        size_mb: The largest file.
        memory_kb: The largest arena in TFLite Micro, in KiB.
        max_loss: The most points of the score to give up, or for a regression the most percent of error
            to add. Alone, it asks for the fastest model within that. Without it, a loss
            that is surely over 3 points is a miss.
        minutes: A time budget. More time trains for longer.
        format: "onnx" is timed in ONNX Runtime, and "tflite" in LiteRT.
            By default ONNX, unless memory is limited.
        threads: For the timing. By default every core.
        unlabelled: A folder of more pictures, which the model labels.
        images: The folder of a table's pictures.
        seed: Decides the order and the augmentation.
    """
    goal = Goal.asked(
        speedup=speedup,
        latency_ms=latency_ms,
        size_mb=size_mb,
        memory_kb=memory_kb,
        max_loss=max_loss,
        minutes=minutes,
        format=format,
        threads=threads,
    )
    check_seed(seed)
    run = Run(Path(out))
    run.check_usable()
    kind, source = locate(model)
    if kind in FORMATS:
        raise InputError(
            f"{source} cannot be compressed: an exported file cannot be trained; give its run folder"
        )
    check_exists(data)
    prefer_fast_kernels()
    on_tensorflow(_compress, model, data, run, goal, unlabelled, images, seed)
    if missed := run.record["compression"]["missed"]:
        raise TargetMissed(run, missed)
    return run


def _compress(*arguments: Any) -> None:
    from keras_resnet.compression import job

    job.compress_into(*arguments)
