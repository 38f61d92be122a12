"""keras-resnet compress"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from keras_resnet.cli.train import DATA_HELP, stop_on_interrupt
from keras_resnet.text import printable


def compress(
    model: Annotated[str, typer.Argument(help="A run folder or a .keras file.")],
    data: Annotated[str, typer.Argument(help=DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The new run folder. The same command resumes the search.")],
    speedup: Annotated[float | None, typer.Option(help="Times as fast as the model's own int8 file.")] = None,
    latency_ms: Annotated[float | None, typer.Option(help="The most time for one picture, here.")] = None,
    size_mb: Annotated[float | None, typer.Option(help="The largest int8 file.")] = None,
    max_loss: Annotated[float | None, typer.Option(help="The most points of top-1 to give up.")] = None,
    minutes: Annotated[float | None, typer.Option(help="A time budget. More time trains for longer.")] = None,
    format: Annotated[Literal["onnx", "tflite"], typer.Option(help="Whose runtime is the judge.")] = "onnx",
    threads: Annotated[int | None, typer.Option(help="For the timing.", show_default="every core")] = None,
    unlabelled: Annotated[Path | None, typer.Option(help="A folder of more pictures to learn from.")] = None,
    seed: Annotated[int, typer.Option(help="Decides the order and the augmentation.")] = 0,
) -> None:
    """Find a smaller, faster ResNet for the same job. Give one target or several."""
    arguments = dict(locals())  # each is named as in Python
    from keras_resnet import compression

    stop_on_interrupt()
    try:
        run = compression.compress(**arguments)
    except compression.TargetMissed as missed:
        _show(missed.run.record["compression"])
        raise
    _show(run.record["compression"])
    typer.echo(printable(f"The model is in {run}, and its report is {run.path / 'report.html'}"))


def _show(result: dict[str, Any]) -> None:
    original, (low, high) = result["original"], result["top1_interval"]
    least, most = result["loss_interval"]
    chosen = next(trial for trial in result["trials"] if trial["name"] == result["chosen"])
    typer.echo(
        f"Chose {chosen['description']}\n"
        f"In int8: {result['latency_ms']:.2f} ms against {original['latency_ms']:.2f}, "
        f"{result['speedup']:.1f}× as fast; "
        f"{result['bytes'] / 1e6:.2f} MB against {original['bytes'] / 1e6:.2f}\n"
        f"top-1 {result['top1']:.1%} (95% interval {low:.1%} to {high:.1%}) on {result['images']} pictures "
        "that played no part in the choice\n"
        f"The original scores {original['top1']:.1%} on them: "
        f"a change of {0 - result['loss']:+.1f} points ({-most:+.1f} to {-least:+.1f})"
    )
