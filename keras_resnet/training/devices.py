"""Where training runs: the CPU, one GPU or several, or several machines."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from keras_resnet.environment import import_keras, processor_has
from keras_resnet.errors import InputError

_CLUSTER = "KERAS_DISTRIBUTION_NUM_PROCESSES"  # one of the variables of `keras.distribution.initialize`
_MOST_JSON = 2**14  # bytes, as every process must offer an array of one shape


@dataclass(frozen=True)
class Devices:
    kind: str  # "cpu", "gpu" or "tpu"
    count: int  # over all processes
    precision: str  # the fastest dtype policy that is safe here
    scope: Callable[[], AbstractContextManager[Any]] = nullcontext
    jit_compile: bool = True
    process: int = 0
    processes: int = 1

    @property
    def writes(self) -> bool:
        return self.process == 0

    def agree(self, value: Any) -> Any:
        """The first process's arrays, in every process."""
        if self.processes == 1:
            return value
        from jax.experimental.multihost_utils import broadcast_one_to_all

        return broadcast_one_to_all(value)

    def agree_on_json(self, value: Any) -> Any:
        text = np.frombuffer(json.dumps(value).encode().ljust(_MOST_JSON), np.uint8)
        return json.loads(np.asarray(self.agree(text), np.uint8).tobytes())


@contextmanager
def undistributed() -> Iterator[None]:
    """Step out of JAX's distribution for a while."""
    distribution = import_keras().distribution
    outer = distribution.distribution()
    distribution.set_distribution(None)
    try:
        yield
    finally:
        distribution.set_distribution(outer)


def prefer_fast_kernels() -> None:
    """TensorFlow turns oneDNN on unasked only for some processors, and decides when it is first imported."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def find_devices() -> Devices:
    """Every device of the best kind that the back end sees."""
    backend = import_keras().backend.backend()
    finders = {"tensorflow": _tensorflow, "jax": _jax, "torch": _torch}
    if backend not in finders:
        raise InputError(f"Keras cannot train on {backend}; set KERAS_BACKEND to {', '.join(finders)}")
    return finders[backend]()


def _gpu_precision(compute_capability: int) -> str:
    return "mixed_bfloat16" if compute_capability >= 8 else "mixed_float16"


def _cpu_precision() -> str:
    """Where the processor multiplies bfloat16 itself, oneDNN's convolutions are up to twice as fast in it."""
    native = processor_has("avx512_bf16") and "ONEDNN_MAX_CPU_ISA" not in os.environ
    return "mixed_bfloat16" if native and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" else "float32"


def _tensorflow() -> Devices:
    import tensorflow as tf

    if int(os.environ.get(_CLUSTER, 1)) > 1:
        raise InputError("Keras cannot fit across machines on TensorFlow; set KERAS_BACKEND=jax")
    kind, precision = "cpu", _cpu_precision()
    if gpus := tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        kind, precision = "gpu", _gpu_precision(details.get("compute_capability", (0,))[0])
    devices = tf.config.list_logical_devices(kind.upper())
    if len(devices) == 1:
        return Devices(kind, 1, precision, jit_compile=kind == "gpu")
    # XLA cannot compile Keras's step under a strategy.
    return Devices(kind, len(devices), precision, _mirrored(tuple(devices)).scope, False)


@cache
def _mirrored(devices: tuple[Any, ...]) -> Any:
    """One for the process, as a second would use the keys of the first one's collectives for other shapes."""
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices)


def _torch() -> Devices:
    """Keras uses one device there."""
    import torch

    if int(os.environ.get(_CLUSTER, 1)) > 1:
        raise InputError("Keras cannot fit across machines on torch; set KERAS_BACKEND=jax")
    place = import_keras().ops.zeros(()).device.type
    precision = _gpu_precision(torch.cuda.get_device_capability()[0]) if place == "cuda" else "float32"
    return Devices("cpu" if place == "cpu" else "gpu", 1, precision, jit_compile=False)


def _jax() -> Devices:
    import jax
    import keras

    if _CLUSTER in os.environ and not jax.distributed.is_initialized():
        keras.distribution.initialize()
    devices = jax.devices()
    kind = devices[0].platform
    capability = (
        int(str(getattr(devices[0], "compute_capability", 8)).partition(".")[0]) if kind == "gpu" else 8
    )
    precision = "float32" if kind == "cpu" else _gpu_precision(capability)
    if len(devices) == 1:
        return Devices(kind, 1, precision)

    @contextmanager
    def scope() -> Iterator[None]:
        with keras.distribution.DataParallel(devices=devices, auto_shard_dataset=False).scope():
            yield

    return Devices(kind, len(devices), precision, scope, True, jax.process_index(), jax.process_count())
