"""keras-resnet train"""

import ast
import os
import signal
import sys
from functools import partial
from typing import Any

import click

from keras_resnet.cli import options
from keras_resnet.cli.targets import tell_result, with_targets
from keras_resnet.errors import InputError

_WORDS = {"true": True, "false": False, "none": None}


@click.command()
@options.data
@options.out(required=True, help="The run folder. The same command resumes an unfinished run.")
@click.option("--model", help="A catalog name, or a run to start from.", show_default="the recipe's")
@click.option(
    "--weights",
    default="default",
    help="imagenet, a checkpoint's tag, a file, or none.",
    show_default="the recipe's",
)
@click.option(
    "--recipe", help="finetune, probe, cifar, imagenet or tricks.", show_default="finetune if pretrained"
)
@options.task
@options.target
@options.images
@click.option(
    "--epochs", type=int, help="The schedule stretches or shrinks to fit.", show_default="the recipe's"
)
@click.option("--minutes", type=float, help="Train for this long, in place of --epochs.")
@click.option(
    "--teacher",
    default="default",
    help="dinov2-small, any model, none, or auto for dinov2-small if a trial shows that it helps.",
    show_default="auto with --unlabelled, else none",
)
@click.option("--unlabelled", type=options.PATH, help="A folder of more pictures, which the teacher labels.")
@with_targets
@click.option("--seed", default=0, help="Decides the split, the order and the augmentation.")
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="FIELD=VALUE",
    help="Override a field of the recipe or the network; docs/training.md lists them.",
)
@click.option("--tensorboard", is_flag=True, help="Also write TensorBoard's logs.")
def train(changes: tuple[str, ...], **own: Any) -> None:
    """Train a model that gives a class, tags or numbers."""
    import keras_resnet

    overrides = dict(map(_field_and_value, changes))
    length = {name: value for name in ("epochs", "minutes") if (value := own.pop(name)) is not None}
    if own["weights"].lower() == "none":
        own["weights"] = None
    if taken := overrides.keys() & own.keys():
        raise InputError(f"{min(taken)} has an option of its own; see keras-resnet train --help")
    stop_on_interrupt()
    tell_result(partial(keras_resnet.train, **own | overrides | length))  # which names any missing library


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
