"""keras-resnet benchmark"""

import json
from dataclasses import asdict

import click

from keras_resnet.cli import options
from keras_resnet.text import printable


@click.command()
@click.argument("models", nargs=-1, required=True, help=options.MODEL_HELP)
@click.option(
    "--batch-size", type=click.IntRange(1), default=16, help="Pictures a call when measuring throughput."
)
@click.option("--seconds", type=click.FloatRange(0), default=2.0, help="How long to time each model.")
@click.option(
    "--threads", type=click.IntRange(1), help="For .onnx and .tflite files.", show_default="every core"
)
@options.runtime
@options.as_json()
def benchmark(
    models: tuple[str, ...],
    batch_size: int,
    seconds: float,
    threads: int | None,
    runtime: str | None,
    as_json: bool,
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
            click.echo(json.dumps(asdict(result) | {"model": model}))
            continue
        if position == 0:
            click.echo(row.format("model", "runtime", "size", "latency ms", "p90 ms", "batch", "pictures/s"))
        size = "x".join(map(str, result.size))
        latencies = f"{result.latency_ms:.2f}", f"{result.latency_p90_ms:.2f}"
        rate = f"{result.images_per_second:.1f}"
        click.echo(row.format(name, result.runtime, size, *latencies, result.batch_size, rate))
