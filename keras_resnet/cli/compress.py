"""keras-resnet compress"""

from pathlib import Path
from typing import Annotated

import typer

from keras_resnet.cli.targets import (
    FormatOption,
    LatencyOption,
    LossOption,
    MemoryOption,
    SizeOption,
    ThreadsOption,
    tell_result,
)
from keras_resnet.cli.train import DATA_HELP, ImagesOption, stop_on_interrupt
from keras_resnet.environment import require, use_tensorflow


def compress(
    model: Annotated[str, typer.Argument(help="A run folder or a .keras file.")],
    data: Annotated[str, typer.Argument(help=DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The new run folder. The same command resumes the search.")],
    speedup: Annotated[float | None, typer.Option(help="Times as fast as the model's own int8 file.")] = None,
    latency_ms: LatencyOption = None,
    size_mb: SizeOption = None,
    memory_kb: MemoryOption = None,
    max_loss: LossOption = None,
    minutes: Annotated[float | None, typer.Option(help="A time budget. More time trains for longer.")] = None,
    format: FormatOption = None,
    threads: ThreadsOption = None,
    unlabelled: Annotated[Path | None, typer.Option(help="A folder of more pictures to learn from.")] = None,
    images: ImagesOption = None,
    seed: Annotated[int, typer.Option(help="Decides the order and the augmentation.")] = 0,
) -> None:
    """Find a smaller, faster ResNet for the same job. Give one target or several."""
    arguments = dict(locals())  # each is named as in Python
    require("export", "compress")
    use_tensorflow()
    from keras_resnet import compression

    stop_on_interrupt()
    tell_result(lambda: compression.compress(**arguments))
