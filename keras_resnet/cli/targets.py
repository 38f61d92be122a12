"""The targets that `train` and `compress` share, and how either tells its result."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from keras_resnet.text import printable

MISSED = 3  # the exit status; 1 is for errors, and 2 for a command that is mistyped

LatencyOption = Annotated[float | None, typer.Option(help="The most time for one picture in int8, here.")]
SizeOption = Annotated[float | None, typer.Option(help="The largest int8 file.")]
MemoryOption = Annotated[float | None, typer.Option(help="The most RAM in TFLite Micro, in KiB.")]
LossOption = Annotated[float | None, typer.Option(help="The most points of the score to give up for that.")]
FormatOption = Annotated[
    Literal["onnx", "tflite"] | None, typer.Option(help="Whose runtime is the judge.", show_default="onnx")
]
ThreadsOption = Annotated[int | None, typer.Option(help="For the timing.", show_default="every core")]


def tell_result(make_run: Callable[[], Any]) -> None:
    from keras_resnet.compression import TargetMissed
    from keras_resnet.inference.evaluation import describe

    try:
        run = make_run()
    except TargetMissed as missed:
        _show(missed.run)
        typer.echo(f"Error: {printable(str(missed))}", err=True)
        raise typer.Exit(MISSED) from None
    if "compression" in run.record:
        _show(run)
    else:
        typer.echo("\n".join(map(printable, describe(run.record["result"], run.task))))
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
