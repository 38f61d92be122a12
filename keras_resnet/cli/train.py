"""keras-resnet train"""

import ast
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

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
from keras_resnet.errors import InputError

DATA_HELP = "A folder of class folders or of splits, a .csv or .tsv table, or tfds:NAME."
ImagesOption = Annotated[
    Path | None, typer.Option(help="The folder of a table's pictures.", show_default="the table's own")
]
TaskOption = Annotated[
    str | None, typer.Option(help="single, multilabel or regression.", show_default="from the targets")
]
TargetOption = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A table's target; may be repeated.", show_default="all but ids"),
]
_WORDS = {"true": True, "false": False, "none": None}


def train(
    data: Annotated[str, typer.Argument(help=DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The run folder. The same command resumes an unfinished run.")],
    model: Annotated[
        str | None, typer.Option(help="A catalog name, or a run to start from.", show_default="the recipe's")
    ] = None,
    weights: Annotated[
        str, typer.Option(help="imagenet, a checkpoint's tag, a file, or none.", show_default="the recipe's")
    ] = "default",
    recipe: Annotated[
        str | None,
        typer.Option(
            help="finetune, probe, cifar, imagenet or tricks.", show_default="finetune if pretrained"
        ),
    ] = None,
    task: TaskOption = None,
    target: TargetOption = None,
    images: ImagesOption = None,
    epochs: Annotated[int | None, typer.Option(help="The schedule stretches or shrinks to fit.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Train for this long, in place of --epochs.")] = None,
    teacher: Annotated[
        str,
        typer.Option(
            help="dinov2-small, any model, or none.", show_default="dinov2-small, with --unlabelled"
        ),
    ] = "default",
    unlabelled: Annotated[
        Path | None, typer.Option(help="A folder of more pictures, which the teacher labels.")
    ] = None,
    latency_ms: LatencyOption = None,
    size_mb: SizeOption = None,
    memory_kb: MemoryOption = None,
    max_loss: LossOption = None,
    format: FormatOption = None,
    threads: ThreadsOption = None,
    seed: Annotated[int, typer.Option(help="Decides the split, the order and the augmentation.")] = 0,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Override a field of the recipe or the network."),
    ] = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also write TensorBoard's logs.")
    ] = False,
) -> None:
    """Train a model that gives a class, tags or numbers."""
    own = dict(locals())  # each is named as in Python
    import keras_resnet

    overrides = dict(map(_field_and_value, own.pop("changes") or []))
    length = {name: value for name in ("epochs", "minutes") if (value := own.pop(name)) is not None}
    own |= {"target": target or (), "weights": None if weights.lower() == "none" else weights}
    if taken := overrides.keys() & own.keys():
        raise InputError(f"{min(taken)} has an option of its own; see keras-resnet train --help")
    stop_on_interrupt()
    tell_result(lambda: keras_resnet.train(**own | overrides | length))


def stop_on_interrupt() -> None:
    """A run survives a kill, whereas a KeyboardInterrupt can be swallowed by a framework's callback."""
    signal.signal(signal.SIGINT, _stop)


def _stop(*_: Any) -> None:
    cursor = "\x1b[?25h" if sys.stderr.isatty() else ""  # the progress bar hides it
    os.write(sys.stderr.fileno(), f"{cursor}\nStopped. The same command resumes the run.\n".encode())
    os._exit(128 + signal.SIGINT)


def _field_and_value(change: str) -> tuple[str, Any]:
    name, equals, text = change.partition("=")
    if not equals:
        raise InputError(f"--set takes FIELD=VALUE, not {change!r}")
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        value = text if name == "augment" else _WORDS.get(text.lower(), text)  # "none" is an augmentation
    return name.replace("-", "_"), value
