"""`keras-resnet models`"""

import json
from typing import Any

import click

from keras_resnet.cli import options
from keras_resnet.models.cost import cost
from keras_resnet.models.family import FAMILY
from keras_resnet.weights.catalog import checkpoints_of, nearest_pretrained

_COLUMNS = "{:<34} {:>7} {:>7} {:>4} {:>5}  {}"


@click.command()
@options.as_json()
def models(as_json: bool) -> None:
    """List every architecture and its pretrained checkpoints."""
    records = _records()
    if as_json:
        print("\n".join(map(json.dumps, records)))
        return
    print(_COLUMNS.format("Model", "Params", "MACs", "Size", "Top-1", "Resize, crop, licence"))
    for record in records:
        parameters, work = f"{record['parameters'] / 1e6:.2f}M", f"{record['multiply_adds'] / 1e9:.2f}G"
        if record["source"]:
            score, note = f"{record['top1']:.1f}", "{interpolation}, {crop}, {licence}".format(**record)
        else:
            score, note = "-", f"no checkpoint; nearest: {record['nearest']}"
        print(_COLUMNS.format(record["name"], parameters, work, record["size"], score, note))
    print(
        "\nMACs are multiply-adds for one picture. Top-1 is timm's published score on ImageNet."
        "\nA name without its tag means the first one listed. Source: huggingface.co/timm/<model>"
    )


def _records() -> list[dict[str, Any]]:
    pretrained, untrained = [], []
    for name, spec in FAMILY.items():
        checkpoints = checkpoints_of(spec)
        for checkpoint in checkpoints:
            rule = checkpoint.resize
            pretrained.append(
                {
                    "name": checkpoint.name,
                    **cost(spec, rule.size[0])._asdict(),
                    "size": rule.size[0],
                    "source": checkpoint.download.url,
                    "top1": checkpoint.score,
                    "interpolation": rule.interpolation,
                    "crop": rule.crop,
                    "licence": checkpoint.licence,
                    "sha256": checkpoint.sha256,
                }
            )
        if not checkpoints:
            absent = {"size": spec.default_size, "source": None, "nearest": nearest_pretrained(spec)}
            untrained.append({"name": name, **cost(spec)._asdict(), **absent})
    return pretrained + untrained
