"""keras-resnet compress"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from keras_resnet.cli.train import DATA_HELP, ImagesOption, stop_on_interrupt
from keras_resnet.environment import require, use_tensorflow
from keras_resnet.text import printable

MISSED = 3  # the exit status; 1 is for errors, and 2 for a command that is mistyped


def compress(
    model: Annotated[str, typer.Argument(help="A run folder or a .keras file.")],
    data: Annotated[str, typer.Argument(help=DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The new run folder. The same command resumes the search.")],
    speedup: Annotated[float | None, typer.Option(help="Times as fast as the model's own int8 file.")] = None,
    latency_ms: Annotated[float | None, typer.Option(help="The most time for one picture, here.")] = None,
    size_mb: Annotated[float | None, typer.Option(help="The largest int8 file.")] = None,
    memory_kb: Annotated[float | None, typer.Option(help="The most RAM in TFLite Micro, in KiB.")] = None,
    max_loss: Annotated[float | None, typer.Option(help="The most points of the score to give up.")] = None,
    minutes: Annotated[float | None, typer.Option(help="A time budget. More time trains for longer.")] = None,
    format: Annotated[
        Literal["onnx", "tflite"] | None,
        typer.Option(help="Whose runtime is the judge.", show_default="onnx"),
    ] = None,
    threads: Annotated[int | None, typer.Option(help="For the timing.", show_default="every core")] = None,
    unlabelled: Annotated[Path | None, typer.Option(help="A folder of more pictures to learn from.")] = None,
    images: ImagesOption = None,
    seed: Annotated[int, typer.Option(help="Decides the order and the augmentation.")] = 0,
) -> None:
    """Find a smaller, faster ResNet for the same job. Give one target or several."""
    arguments = dict(locals())  # each is named as in Python
    require("export", "compress")
    use_tensorflow()
    from keras_resnet import compression

    stop_on_interrupt()
    try:
        run = compression.compress(**arguments)
    except compression.TargetMissed as missed:
        _show(missed.run)
        typer.echo(f"Error: {printable(str(missed))}", err=True)
        raise typer.Exit(MISSED) from None
    _show(run)
    typer.echo(printable(f"The model is in {run}, and its report is {run.path / 'report.html'}"))


def _show(run: Any) -> None:
    result, metric = run.record["compression"], run.task.metric
    original, interval = result["original"], " to ".join(map(metric.show, result[f"{metric.key}_interval"]))
    least, most = result["loss_interval"]
    chosen = next(trial for trial in result["trials"] if trial["name"] == result["chosen"])
    typer.echo(
        f"Chose {chosen['description']}\n"
        f"In int8: {result['latency_ms']:.2f} ms against {original['latency_ms']:.2f}, "
        f"{result['speedup']:.1f}× as fast; "
        f"{result['bytes'] / 1e6:.2f} MB against {original['bytes'] / 1e6:.2f}\n"
        f"{metric.title} {metric.show(result[metric.key])} (95% interval {interval}) on "
        f"{result['images']} pictures "
        "that played no part in the choice\n"
        f"The original scores {metric.show(original[metric.key])} on them: "
        f"a loss of {result['loss']:.1f} {run.task.points_title} ({least:.1f} to {most:.1f})"
    )
    if arena := result.get("arena_bytes"):
        typer.echo(
            f"In TFLite Micro it needs {arena / 1024:.0f} KiB; export it with --platform microcontroller"
        )
