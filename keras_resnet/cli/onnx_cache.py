"""Keep catalog models and runs as checked ONNX files, so that only a first use waits for Keras to start."""

import hashlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from keras_resnet.cache import make_room, mark_used
from keras_resnet.card import FORMAT_VERSION
from keras_resnet.environment import lacking
from keras_resnet.errors import InputError, KerasResNetError
from keras_resnet.files import cache_folder, stamp_of
from keras_resnet.inference.runtimes import Runtime, open_runtime
from keras_resnet.inference.sources import RUN_MODEL, checkpoint_for, locate


def open_cached(model: str, runtime: str | None) -> Runtime:
    """`open_runtime`, by way of the cache for a catalog name or a run."""
    if not (path := _cached_path(model)):
        return open_runtime(model, runtime=runtime)
    with suppress(InputError, OSError):  # missing or damaged, so it is made again
        opened = open_runtime(path, runtime=runtime)
        mark_used(path)
        return opened

    from keras_resnet.export import to_onnx
    from keras_resnet.progress import say

    if lacking("export"):
        return open_runtime(model, runtime=runtime)
    say(f"Preparing {model}; later runs will start at once.")
    try:
        make_room(path)
        to_onnx(model, path)
    except (KerasResNetError, OSError) as error:
        opened = open_runtime(model, runtime=runtime)  # which raises if the model is at fault
        say(f"Not cached: {error}. KERAS_RESNET_CACHE sets the folder.")
        return opened
    return open_runtime(path, runtime=runtime)


def _cached_path(model: str) -> Path | None:
    kind, source = locate(model)
    if kind == "catalog":
        name, identity = (checkpoint := checkpoint_for(model)).name, str(checkpoint)
    elif kind == "keras" and source == Path(model, RUN_MODEL).expanduser():
        name, identity = "run", stamp_of(source)
    else:
        return None
    key = hashlib.sha256(f"{identity} {version('keras3-resnet')} {FORMAT_VERSION}".encode()).hexdigest()
    return cache_folder() / "onnx" / f"{name}-{key[:16]}.onnx"
