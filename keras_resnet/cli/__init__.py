"""The `keras-resnet` command: argument parsing and printing, nothing else."""

import errno
import io
import os
import sys
from importlib import import_module

import click

from keras_resnet.environment import collect_garbage_less, set_library_defaults
from keras_resnet.errors import KerasResNetError
from keras_resnet.progress import libraries_silenced
from keras_resnet.text import printable

COMMANDS = ("models", "predict", "inspect", "train", "evaluate", "embed", "export", "compress", "benchmark")


def main() -> None:
    asked = [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS  # each takes time to import
    app = click.Group(
        commands=[getattr(import_module(f"{__name__}.{name}"), name) for name in asked],
        help="From a folder of photos to a trained ResNet in a small, fast, checked file.",
        context_settings={"show_default": True, "max_content_width": 100},
    )
    set_library_defaults()
    collect_garbage_less()
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe has no letters for many names
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.environ.get("KERAS_RESNET_DEBUG"):
        app(prog_name="keras-resnet")
    try:
        with libraries_silenced(python_streams=False):
            app(prog_name="keras-resnet")
    except KerasResNetError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fix = "; free some space and repeat the command" if error.errno == errno.ENOSPC else ""
        sys.exit(f"Error: {printable(f'{place}{error.strerror or error}')}{fix}")
