"""The targets that `train` and `compress` share, and how either tells its result."""

from collections.abc import Callable
from typing import Any

import click

from keras_resnet.text import printable

MISSED = 3  # the exit status; 1 is for errors, and 2 for a command that is mistyped

_OPTIONS = (
    click.option("--latency-ms", type=float, help="The most time for one picture in int8, here."),
    click.option("--size-mb", type=float, help="The largest int8 file."),
    click.option("--memory-kb", type=float, help="The most RAM in TFLite Micro, in KiB."),
    click.option("--max-loss", type=float, help="The most points of the score to give up for speed or size."),
    click.option(
        "--format",
        type=click.Choice(["onnx", "tflite"]),
        help="The kind of int8 file that is timed.",
        show_default="onnx",
    ),
    click.option("--threads", type=int, help="For the timing.", show_default="every core"),
)


def with_targets(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def tell_result(make_run: Callable[[], Any]) -> None:
    from keras_resnet.compression import TargetMissed
    from keras_resnet.inference.evaluation import describe

    try:
        run = make_run()
    except TargetMissed as missed:
        _show(missed.run)
        click.echo(f"Error: {printable(str(missed))}", err=True)
        raise click.exceptions.Exit(MISSED) from None
    if "compression" in run.record:
        _show(run)
    else:
        click.echo("\n".join(map(printable, describe(run.record["result"], run.task))))
    click.echo(printable(f"The model is in {run}, and its report is {run.path / 'report.html'}"))


def _show(run: Any) -> None:
    result, metric = run.record["compression"], run.task.metric
    original, interval = result["original"], " to ".join(map(metric.show, result[f"{metric.key}_interval"]))
    least, most = result["loss_interval"]
    chosen = next(trial for trial in result["trials"] if trial["name"] == result["chosen"])
    click.echo(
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
        click.echo(
            f"In TFLite Micro it needs {arena / 1024:.0f} KiB; export it with --platform microcontroller"
        )
