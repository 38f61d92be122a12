"""keras-resnet benchmark"""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from keras_resnet.cli.predict import MODEL_HELP, RuntimeOption
from keras_resnet.text import printable


def benchmark(
    models: Annotated[list[str], typer.Argument(help=MODEL_HELP)],
    batch_size: Annotated[int, typer.Option(min=1, help="Pictures a call when measuring throughput.")] = 16,
    seconds: Annotated[float, typer.Option(min=0, help="How long to time each model.")] = 2.0,
    threads: Annotated[
        int | None, typer.Option(min=1, help="For .onnx and .tflite files.", show_default="every core")
    ] = None,
    runtime: RuntimeOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Measure latency and throughput on this machine."""
    from keras_resnet.inference import benchmark as timing
    from keras_resnet.inference.sources import locate

    for model in models:
        locate(model)  # a slip in the last name should not wait for the others' timings
    names = [printable(model) for model in models]
    row = f"{{:<{max(map(len, ['model', *names]))}}}  {{:<12}}  {{:>7}}  {{:>10}}  {{:>8}}  {{:>5}}  {{:>10}}"
    for position, (model, name) in enumerate(zip(models, names, strict=True)):
        result = timing.benchmark(
            model, batch_size=batch_size, seconds=seconds, threads=threads, runtime=runtime
        )
        if as_json:
            typer.echo(json.dumps(asdict(result) | {"model": model}))
            continue
        if position == 0:
            typer.echo(row.format("model", "runtime", "size", "latency ms", "p90 ms", "batch", "pictures/s"))
        size = "x".join(map(str, result.size))
        latencies = f"{result.latency_ms:.2f}", f"{result.latency_p90_ms:.2f}"
        rate = f"{result.images_per_second:.1f}"
        typer.echo(row.format(name, result.runtime, size, *latencies, result.batch_size, rate))
