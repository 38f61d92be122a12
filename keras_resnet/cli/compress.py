"""keras-resnet compress"""

from typing import Any

import click

from keras_resnet.cli import options
from keras_resnet.cli.targets import tell_result, with_targets
from keras_resnet.cli.train import stop_on_interrupt
from keras_resnet.environment import require, use_tensorflow


@click.command()
@click.argument("model", help="A run folder or a .keras file.")
@options.data
@options.out(required=True, help="The new run folder. The same command resumes the search.")
@click.option("--speedup", type=float, help="Times as fast as the model's own int8 file.")
@with_targets
@click.option("--minutes", type=float, help="A time budget. More time trains for longer.")
@click.option("--unlabelled", type=options.PATH, help="A folder of more pictures to learn from.")
@options.images
@click.option("--seed", default=0, help="Decides the order and the augmentation.")
def compress(**arguments: Any) -> None:
    """Find a smaller, faster ResNet for the same job. Give one target or several."""
    require("export", "compress")
    use_tensorflow()
    from keras_resnet import compression

    stop_on_interrupt()
    tell_result(lambda: compression.compress(**arguments))
