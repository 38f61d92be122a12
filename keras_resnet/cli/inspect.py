"""keras-resnet inspect"""

from pathlib import Path

import click

from keras_resnet.cli import options
from keras_resnet.files import to_json
from keras_resnet.text import printable


@click.command()
@options.data
@options.out(help="The page to write.", show_default="inspect.html, and none with --json")
@options.task
@options.target
@options.images
@options.as_json(help="Print every finding as one JSON object.")
def inspect(
    data: str, out: Path | None, task: str | None, target: tuple[str, ...], images: Path | None, as_json: bool
) -> None:
    """Find unreadable files, copies, leaks, outliers and likely wrong labels. It changes no data."""
    import keras_resnet

    page = out or (None if as_json else Path("inspect.html"))
    found = keras_resnet.inspect(data, page, task=task, target=target, images=images)
    lines = [*found.summary(), f"The page, with the pictures, is {page}"]
    click.echo(to_json(found.to_dict()) if as_json else "\n".join(map(printable, lines)))
