"""Keep each catalog model as a checked ONNX file, so that only its first use waits for Keras to start."""

import hashlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from keras_resnet.card import FORMAT_VERSION
from keras_resnet.environment import lacking
from keras_resnet.errors import InputError
from keras_resnet.files import cache_folder
from keras_resnet.inference.runtimes import Runtime, open_runtime
from keras_resnet.inference.sources import checkpoint_for, locate


def open_cached(model: str, runtime: str | None) -> Runtime:
    """`open_runtime`, by way of the cache for a catalog name."""
    if locate(model)[0] != "catalog":
        return open_runtime(model, runtime=runtime)
    path = _cached_path(model)
    with suppress(InputError, OSError):  # missing or damaged, so it is made again
        return open_runtime(path, runtime=runtime)

    from keras_resnet.export import to_onnx
    from keras_resnet.progress import say

    if lacking("export"):
        return open_runtime(model, runtime=runtime)
    say(f"Preparing {model}; later runs will start at once.")
    try:
        to_onnx(model, path)
    except (InputError, OSError) as error:
        say(f"Not cached: {error}. KERAS_RESNET_CACHE sets the folder.")
        return open_runtime(model, runtime=runtime)
    return open_runtime(path, runtime=runtime)


def _cached_path(name: str) -> Path:
    checkpoint = checkpoint_for(name)
    key = hashlib.sha256(f"{checkpoint} {version('keras3-resnet')} {FORMAT_VERSION}".encode()).hexdigest()[
        :12
    ]
    return cache_folder() / "onnx" / f"{checkpoint.name}-{key}.onnx"
