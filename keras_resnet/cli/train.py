"""keras-resnet train"""

import ast
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from keras_resnet.errors import InputError
from keras_resnet.text import printable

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
    import keras_resnet
    from keras_resnet.inference.evaluation import describe

    overrides = dict(map(_field_and_value, changes or []))
    own: dict[str, Any] = {
        "task": task,
        "target": target or (),
        "images": images,
        "tensorboard": tensorboard,
        "seed": seed,
    }
    own |= {"teacher": teacher, "unlabelled": unlabelled, "recipe": recipe, "model": model, "out": out}
    own |= {"weights": None if weights.lower() == "none" else weights, "data": data}
    if taken := overrides.keys() & own.keys():
        raise InputError(f"{min(taken)} has an option of its own; see keras-resnet train --help")
    overrides |= {
        name: value for name, value in (("epochs", epochs), ("minutes", minutes)) if value is not None
    }
    stop_on_interrupt()
    run = keras_resnet.train(**own | overrides)
    result = run.record["result"]
    typer.echo("\n".join(map(printable, describe(result, run.task))))
    typer.echo(printable(f"The model is in {run}, and its report is {run.path / 'report.html'}"))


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
