"""Reads whatever `weights=` names."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
from safetensors import SafetensorError

from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.models.scaling import CENTRED, IMAGENET
from keras_resnet.models.spec import Spec
from keras_resnet.weights.bundle import Bundle
from keras_resnet.weights.checkpoints import Checkpoint
from keras_resnet.weights.download import fetch
from keras_resnet.weights.keras_files import read_keras_file
from keras_resnet.weights.state_dict import read_state_dict


def read_checkpoint(checkpoint: Checkpoint, spec: Spec) -> Bundle:
    bundle = read_file(fetch(checkpoint.download), spec)
    return replace(bundle, scaling=CENTRED if checkpoint.centred else IMAGENET, resize=checkpoint.resize)


def read_file(file: StrPath, spec: Spec, mean: Any = None, std: Any = None) -> Bundle:
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"weights: there is no file at {path}; give a .safetensors, .keras or .h5 file")
    if path.suffix in (".pt", ".pth", ".bin"):
        raise InputError(
            f"weights: {path} is a pickle, which can run code; "
            "convert it with safetensors.torch.save_file(model.state_dict(), 'model.safetensors')"
        )
    try:
        if path.suffix in (".keras", ".h5", ".hdf5") or h5py.is_hdf5(path):
            return read_keras_file(path, spec, mean, std)
        return read_state_dict(path, spec)
    except InputError:
        raise
    except (SafetensorError, zipfile.BadZipFile, OSError, KeyError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"weights: {path} is damaged or is not a .safetensors, .keras or .h5 file ({cause})"
        ) from error
