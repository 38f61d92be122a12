"""keras-resnet embed"""

from pathlib import Path

import click

from keras_resnet.cli import options
from keras_resnet.cli.predict import pictures_at
from keras_resnet.errors import InputError
from keras_resnet.text import printable


@click.command()
@options.model
@options.pictures
@options.out(required=True, help="An .npz file, which gets the arrays `files` and `embeddings`.")
def embed(model: str, images: tuple[Path, ...], out: Path) -> None:
    """Save a vector of features for each picture, to search or cluster by."""
    import numpy as np

    from keras_resnet.files import atomic
    from keras_resnet.inference.classifier import open_embedder
    from keras_resnet.progress import track

    if out.suffix.lower() != ".npz" or out.is_dir():
        raise InputError(f"{out} must be a file whose name ends in .npz")
    files, vectors, failed = [file for path in images for file in pictures_at(path)], {}, False
    for file, result in zip(
        files, track(open_embedder(model).stream(files), "Embedding", len(files)), strict=True
    ):
        if isinstance(result, Exception):
            click.echo(f"Error: {printable(str(result))}", err=True)
            failed = True
        else:
            vectors[str(file)] = result
    if vectors:
        with atomic(out) as draft, draft.open("wb") as written:
            np.savez(written, files=list(vectors), embeddings=(rows := np.stack(list(vectors.values()))))
        click.echo(printable(f"{len(rows)} embeddings of {rows.shape[1]} numbers are in {out}"))
    if failed:
        raise click.exceptions.Exit(1)
