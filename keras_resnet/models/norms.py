"""The choices for `norm`."""

import inspect
from collections.abc import Callable
from typing import Any

import keras

from keras_resnet.errors import InputError, check_choice

Norm = str | Callable[..., keras.Layer]

# PyTorch's values, with which the checkpoints were trained. Keras's own are 1e-3 and 0.99.
EPSILON = 1e-5
MOMENTUM = 0.9
MOST_GROUPS = 32


class _FrozenBatchNormalization(keras.layers.BatchNormalization):
    """Stays frozen when a model around it is unfrozen, and is saved as the stock layer.

    Recording `training=False` in the graph would not do: Keras hands it on to every later layer, which
    turns off the dropout in the user's head.
    """

    @property
    def trainable(self) -> bool:
        return False

    @trainable.setter
    def trainable(self, value: bool) -> None:
        pass

    # Keras names a saved layer by `__class__`.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return keras.layers.BatchNormalization


def make_norm(norm: Norm, channels: int, name: str, dtype: Any = None) -> keras.Layer:
    if callable(norm):
        return _users_norm(norm, name, dtype)
    check_choice("norm", norm, ("batch", "frozen", "sync", "group"))
    common = {"epsilon": EPSILON, "name": name, "dtype": dtype}
    if norm == "group":
        # At least two channels in a group, so that a 1×1 map still has a variance.
        fitting = (
            groups for groups in range(1, min(MOST_GROUPS, channels // 2) + 1) if channels % groups == 0
        )
        return keras.layers.GroupNormalization(max(fitting, default=1), **common)
    if norm == "frozen":
        return _FrozenBatchNormalization(momentum=MOMENTUM, trainable=False, **common)
    # JAX reduces over the whole sharded batch unasked, and Keras refuses the flag there.
    synchronized = norm == "sync" and keras.backend.backend() == "tensorflow"
    return keras.layers.BatchNormalization(momentum=MOMENTUM, synchronized=synchronized, **common)


def _users_norm(norm: Callable[..., keras.Layer], name: str, dtype: Any) -> keras.Layer:
    if isinstance(norm, keras.Layer):
        raise InputError(
            "norm must make a new layer each time; pass the layer's class or a lambda, not a layer"
        )
    parameters = inspect.signature(norm).parameters.values()
    named = any(p.name == "name" or p.kind is p.VAR_KEYWORD for p in parameters)
    layer = norm(name=name) if named else norm()
    if not isinstance(layer, keras.Layer):
        raise InputError(f"norm must return a Keras layer, not {type(layer).__name__}")
    layer.name = name
    if dtype is not None:
        layer.dtype_policy = dtype
    return layer


def is_batch_norm(norm: Norm) -> bool:
    """Whether these norms can take a checkpoint's statistics."""
    return isinstance(make_norm(norm, 2, "probe"), keras.layers.BatchNormalization)
