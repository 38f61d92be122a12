"""keras-resnet evaluate"""

from pathlib import Path

import click

from keras_resnet.cli import options
from keras_resnet.files import to_json
from keras_resnet.progress import say
from keras_resnet.text import printable


@click.command()
@options.model
@options.data
@click.option("--crops", default=1, help="1, or 10 to average the centre, corners and mirrors.")
@click.option("--split", help="train, val, test or all.", show_default="the held-out pictures")
@options.images
@options.out(metavar="PAGE", help="Also write a report, as .html.")
@options.as_json(help="Print one JSON object.")
def evaluate(
    model: str, data: str, crops: int, split: str | None, images: Path | None, out: Path | None, as_json: bool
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
    click.echo("\n".join(lines))
    if out:
        say(f"The report is {out}")
