"""All that a run needs to carry on, in one file, so that it is always of one moment."""

import json
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors
import safetensors.numpy

from keras_resnet.errors import InputError
from keras_resnet.files import atomic


def _variables(model: keras.Model) -> dict[str, keras.Variable]:
    # `variables` also holds the random state of stochastic depth.
    groups = {"model": model.variables, "optimizer": model.optimizer.variables}
    return {f"{group}/{place}": v for group, variables in groups.items() for place, v in enumerate(variables)}


def values_of(variables: list[keras.Variable]) -> list[np.ndarray]:
    if keras.backend.backend() != "jax":
        # Torch keeps a transposed array's strides, which safetensors ignores.
        return [np.array(variable.numpy(), order="C") for variable in variables]
    import jax

    # Each device holds a whole copy, and one request for all of them is much faster than one each.
    values = jax.device_get([variable.value.addressable_data(0) for variable in variables])
    return [np.array(value) for value in values]  # on a CPU they are views of buffers that training reuses


def snapshot(model: keras.Model) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """A checkpoint's tensors, and those among them that are the model's weights."""
    variables = _variables(model)
    tensors = dict(zip(variables, values_of(list(variables.values())), strict=True))
    names = {id(variable): name for name, variable in variables.items()}
    return tensors, [tensors[names[id(weight)]] for weight in model.weights]


def save_checkpoint(path: Path, tensors: dict[str, np.ndarray], state: dict[str, Any]) -> None:
    with atomic(path) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors, {"state": json.dumps(state)}))


def load_checkpoint(path: Path, model: keras.Model) -> dict[str, Any]:
    variables = _variables(model)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if set(file.keys()) != variables.keys():
                raise ValueError("it was written for another back end or kind of device")
            for name, variable in variables.items():
                variable.assign(file.get_tensor(name))
            return json.loads(file.metadata()["state"])
    except (safetensors.SafetensorError, ValueError) as error:
        raise InputError(
            f"cannot resume from {path}: {error}; choose another folder to start again"
        ) from error
