"""keras-resnet predict"""

import json
from pathlib import Path

import click

from keras_resnet.cli import options
from keras_resnet.errors import InputError
from keras_resnet.text import printable


@click.command()
@options.model
@options.pictures
@click.option("--top", type=click.IntRange(1), default=5, help="How many labels to give for each picture.")
@options.as_json()
@click.option(
    "--cache/--no-cache",
    default=True,
    help="Run a name or a run from a cached ONNX copy. Without it, Keras can use a GPU.",
)
@options.runtime
def predict(
    model: str, images: tuple[Path, ...], top: int, as_json: bool, cache: bool, runtime: str | None
) -> None:
    """Label pictures."""
    from keras_resnet.cli.onnx_cache import open_cached
    from keras_resnet.data.images import UnreadablePicture
    from keras_resnet.inference.classifier import Classifier

    files = [file for path in images for file in pictures_at(path)]
    classifier = Classifier(open_cached(model, runtime) if cache else model, runtime=runtime)
    failed = False
    for file, result in zip(files, classifier.answers(files, top), strict=True):
        if isinstance(result, UnreadablePicture):
            click.echo(f"Error: {printable(str(result))}", err=True)
            failed = True
            continue
        task, unknown = classifier.card.task, result.unknown
        if as_json:
            told = {} if unknown is None else {"unknown": unknown}
            click.echo(json.dumps({"file": str(file), **task.to_json(result), **told}))
        else:
            lines = ["unknown: it is unlike the training pictures"] * bool(unknown) + task.to_lines(result)
            click.echo("\n  ".join(map(printable, [str(file), *lines])))
    if failed:
        raise click.exceptions.Exit(1)


def pictures_at(path: Path) -> list[Path]:
    path = path.expanduser()
    if path.exists() and not path.is_dir():
        return [path]

    from keras_resnet.data.folders import find_pictures

    if pictures := find_pictures(path):
        return pictures
    raise InputError(f"{path} holds no pictures; give a picture, or a folder with some")
