"""keras-resnet predict"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from keras_resnet.errors import InputError
from keras_resnet.text import printable

MODEL_HELP = "A catalog name, a run folder, or a .keras, .onnx, .tflite or SavedModel path."
RuntimeOption = Annotated[
    Literal["openvino"] | None, typer.Option(help="Run an ONNX file in this, in place of ONNX Runtime.")
]


def predict(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    images: Annotated[list[Path], typer.Argument(help="Pictures, or folders to search for them.")],
    top: Annotated[int, typer.Option(min=1, help="How many labels to give for each picture.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    cache: Annotated[
        bool,
        typer.Option(help="Run a name or a run from a cached ONNX copy. Without it, Keras can use a GPU."),
    ] = True,
    runtime: RuntimeOption = None,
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
            typer.echo(f"Error: {printable(str(result))}", err=True)
            failed = True
            continue
        task, unknown = classifier.card.task, result.unknown
        if as_json:
            told = {} if unknown is None else {"unknown": unknown}
            typer.echo(json.dumps({"file": str(file), **task.to_json(result), **told}))
        else:
            lines = ["unknown: it is unlike the training pictures"] * bool(unknown) + task.to_lines(result)
            typer.echo("\n  ".join(map(printable, [str(file), *lines])))
    if failed:
        raise typer.Exit(1)


def pictures_at(path: Path) -> list[Path]:
    path = path.expanduser()
    if path.exists() and not path.is_dir():
        return [path]

    from keras_resnet.data.folders import find_pictures

    if pictures := find_pictures(path):
        return pictures
    raise InputError(f"{path} holds no pictures; give a picture, or a folder with some")
