"""The arguments and options that several commands share."""

from functools import partial
from pathlib import Path

import click

# The commands say for themselves what is wrong with a path.
PATH = click.Path(readable=False, path_type=Path)
MODEL_HELP = "A catalog name, a run folder, or a .keras, .onnx, .tflite or SavedModel path."

model = click.argument("model", help=MODEL_HELP)
data = click.argument(
    "data", help="A folder of class folders or of splits, a .csv or .tsv table, or tfds:NAME."
)
pictures = click.argument(
    "images", type=PATH, nargs=-1, required=True, help="Pictures, or folders to search for them."
)
images = click.option(
    "--images", type=PATH, help="The folder of a table's pictures.", show_default="the table's own"
)
task = click.option("--task", help="single, multilabel or regression.", show_default="from the targets")
target = click.option(
    "--target",
    multiple=True,
    metavar="COLUMN",
    help="A table's target; may be repeated.",
    show_default="all but ids",
)
runtime = click.option(
    "--runtime", type=click.Choice(["openvino"]), help="Run an ONNX file in this, in place of ONNX Runtime."
)
out = partial(click.option, "--out", type=PATH)
as_json = partial(click.option, "--json", "as_json", is_flag=True, help="Print one JSON object a line.")
