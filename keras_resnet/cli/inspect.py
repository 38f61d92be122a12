"""keras-resnet inspect"""

from pathlib import Path
from typing import Annotated

import typer

from keras_resnet.cli.train import DATA_HELP, ImagesOption, TargetOption, TaskOption
from keras_resnet.files import to_json
from keras_resnet.text import printable


def inspect(
    data: Annotated[str, typer.Argument(help=DATA_HELP)],
    out: Annotated[
        Path | None,
        typer.Option(help="The page to write.", show_default="inspect.html, and none with --json"),
    ] = None,
    task: TaskOption = None,
    target: TargetOption = None,
    images: ImagesOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as one JSON object.")] = False,
) -> None:
    """Find unreadable files, copies, leaks, outliers and likely wrong labels. It changes no data."""
    import keras_resnet

    page = out or (None if as_json else Path("inspect.html"))
    found = keras_resnet.inspect(data, page, task=task, target=target or (), images=images)
    lines = [*found.summary(), f"The page, with the pictures, is {page}"]
    typer.echo(to_json(found.to_dict()) if as_json else "\n".join(map(printable, lines)))
