"""keras-resnet evaluate"""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from keras_resnet.cli.predict import MODEL_HELP
from keras_resnet.cli.train import DATA_HELP


def evaluate(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    data: Annotated[str, typer.Argument(help=DATA_HELP)],
    crops: Annotated[int, typer.Option(help="1, or 10 to average the centre, corners and mirrors.")] = 1,
    split: Annotated[
        str | None, typer.Option(help="train, val or test.", show_default="the held-out pictures")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure accuracy on labelled pictures."""
    from keras_resnet.inference import evaluation

    result = evaluation.evaluate(model, data, crops, split)
    if as_json:
        typer.echo(json.dumps(asdict(result)))
        return
    scored = f"all {result.images}" if result.split == "all" else f"{result.images} {result.split}"
    notes = [f"{result.crops} crops"] if result.crops > 1 else []
    if result.unreadable:
        notes.append(f"{len(result.unreadable)} unreadable left out")
    typer.echo(
        ", ".join([f"top-1 {result.top1:.1%}", f"top-5 {result.top5:.1%} on {scored} pictures", *notes])
    )
