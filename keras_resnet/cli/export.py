"""keras-resnet export"""

from pathlib import Path
from typing import Any

import click

from keras_resnet.card import parse_labels
from keras_resnet.cli import options
from keras_resnet.environment import use_tensorflow
from keras_resnet.errors import InputError


@click.command()
@click.argument("model", help="A catalog name, a run folder or a .keras file.")
@options.out(required=True, help="The folder to write to.")
@click.option(
    "--format",
    "formats",
    multiple=True,
    help="onnx, tflite or savedmodel; may be repeated.",
    show_default="all three",
)
@click.option(
    "--platform",
    help="Write and check what one device needs: raspberry-pi, arm-linux, android, ios, "
    "microcontroller, ethos-u, tensorrt, jetson or web.",
)
@click.option("--int8", metavar="DATA", help="Add int8 files, calibrated and checked on these pictures.")
@click.option("--float16", is_flag=True, help="Add files with float16 weights.")
@click.option("--size", metavar="N|HxW", help="The input size.", show_default="the model's")
@click.option(
    "--batch", metavar="N|dynamic", help="The batch size.", show_default="1 in TFLite, else dynamic"
)
@click.option("--opset", type=int, help="The ONNX opset, from 13 to 18.", show_default="17")
@click.option("--labels", type=options.PATH, help="A text file with one class name a line.")
@click.option(
    "--task", help="What your own model's outputs are: single, multilabel, regression or embedding."
)
@click.option("--activation", help="Add softmax or sigmoid to a model that ends in logits.")
@click.option("--embedding", is_flag=True, help="Leave off the head, so that files give embeddings.")
@click.option(
    "--unknown/--no-unknown", default=True, help="Add the output `unknown`, if the model has learned it."
)
@options.images
@click.option(
    "--preprocess",
    help="For a model from elsewhere, what turns RGB 0-255 into its input: none, unit (0 to 1), "
    "tf (-1 to 1), torch or caffe.",
)
@click.option(
    "--calibration-pictures", type=int, help="How many pictures int8 calibrates on.", show_default="100"
)
@click.option(
    "--min-accuracy-kept",
    type=float,
    help="The share of float accuracy that int8 must keep.",
    show_default="0.99",
)
@click.option(
    "--min-agreement",
    type=float,
    help="With unlabelled pictures, how often int8 must give the float label.",
    show_default="0.97",
)
def export(
    formats: tuple[str, ...], size: str | None, batch: str | None, labels: Path | None, **given: Any
) -> None:
    """Write ONNX, TFLite and SavedModel files, each checked in its own runtime."""
    given |= {
        "formats": list(formats) or None,
        "size": size and _size(size),
        "batch": int(batch) if batch and batch.isdecimal() else batch,
        "labels": labels and _lines(labels),
    }
    use_tensorflow()
    from keras_resnet.export import to_folder

    _print(to_folder(**{name: value for name, value in given.items() if value is not None}))


def _size(text: str) -> int | tuple[int, ...]:
    sides = text.lower().split("x")
    if len(sides) > 2 or not all(side.isdecimal() for side in sides):
        raise InputError(f"--size must look like 224 or 224x320, not {text!r}")
    return tuple(map(int, sides)) if len(sides) == 2 else int(text)


def _lines(path: Path) -> list[str]:
    try:
        return parse_labels(path.expanduser().read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; give a file with one class name a line") from error


def _print(report: Any) -> None:
    files, metric = report.files, report.metric

    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.1%}"

    row = "{:<20} {:>7} {:>8} {:>9} {:>10} {:>8} {:>8} {:>9}"
    click.echo(row.format("file", "MB", "score", "agreement", "difference", "pictures", "ms", "operators"))
    for file in files:
        shares = "-" if file.accuracy is None else metric.show(file.accuracy), percent(file.agreement)
        figures = f"{file.max_difference:.1e}", file.pictures, f"{file.latency_ms:.1f}"
        click.echo(
            row.format(
                file.path.name, f"{file.bytes / 1e6:.2f}", *shares, *figures, sum(file.operators.values())
            )
        )
    if files[0].accuracy is not None:
        click.echo(
            f"The score is {metric.title}; the Keras model has {metric.show(files[0].float_accuracy)}."
        )
    for file in files:
        if file.method:
            kinds = ", ".join(f"{count} {name}" for name, count in file.operators.items())
            click.echo(f"\n{file.path.name}: {file.calibration_pictures} calibration pictures, {file.method}")
            click.echo(f"  {kinds}")
    if report.platform:
        click.echo(f"\n{report.platform['checked']}\n\n{report.usage}")
