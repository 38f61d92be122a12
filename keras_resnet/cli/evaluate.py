"""keras-resnet evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from keras_resnet.cli.predict import MODEL_HELP
from keras_resnet.cli.train import DATA_HELP, ImagesOption
from keras_resnet.files import to_json
from keras_resnet.progress import say
from keras_resnet.text import printable


def evaluate(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    data: Annotated[str, typer.Argument(help=DATA_HELP)],
    crops: Annotated[int, typer.Option(help="1, or 10 to average the centre, corners and mirrors.")] = 1,
    split: Annotated[
        str | None, typer.Option(help="train, val, test or all.", show_default="the held-out pictures")
    ] = None,
    images: ImagesOption = None,
    out: Annotated[Path | None, typer.Option(metavar="PAGE", help="Also write a report, as .html.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a model on labelled pictures that it did not train on."""
    from keras_resnet import evaluating
    from keras_resnet.data.datasets import check_exists
    from keras_resnet.inference import evaluation
    from keras_resnet.inference.classifier import Classifier, check_crops

    check_crops(crops)
    check_exists(data)
    classifier = Classifier(model)
    result = evaluating.evaluate(classifier, data, crops, split, images=images, out=out).to_dict()
    lines = (
        [to_json(result)] if as_json else map(printable, evaluation.describe(result, classifier.card.task))
    )
    typer.echo("\n".join(lines))
    if out:
        say(f"The report is {out}")
