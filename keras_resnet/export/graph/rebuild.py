"""A copy of a Keras model in float32, or for another picture size. The original is left alone."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import keras

from keras_resnet.errors import InputError
from keras_resnet.text import one_line

_NARROW = ("float16", "bfloat16", "mixed_float16", "mixed_bfloat16")


def in_float32_at(model: keras.Model, size: tuple[int, int]) -> keras.Model:
    """`model` itself, when it computes in float32 with stock kernels and takes pictures of this size."""
    layers = list(_every_layer(model))
    shapes = [tensor.shape[1:3] for tensor in getattr(model, "inputs", None) or []]
    resized = any(own not in (None, new) for shape in shapes for own, new in zip(shape, size, strict=True))
    if not resized and not any(layer.compute_dtype in _NARROW or _has_fast_kernel(layer) for layer in layers):
        return model
    config = _edited(keras.saving.serialize_keras_object(model), resized)
    custom = [*map(type, layers), *(layer.activation for layer in layers if hasattr(layer, "activation"))]
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")  # for layers that build others without naming a type
    try:
        # Safe mode guards against files. This description is of code that is already running.
        copy = keras.saving.deserialize_keras_object(
            config, {item.__name__: item for item in custom if hasattr(item, "__name__")}, safe_mode=False
        )
        copy.set_weights(model.get_weights())
    except (TypeError, ValueError, NotImplementedError) as error:
        goal, fix = (
            (f"for {size[0]} × {size[1]} pictures", "export it at its own size")
            if resized
            else ("in float32", "give its custom layers a get_config, or build it again in float32")
        )
        raise InputError(f"{model.name} cannot be rebuilt {goal} ({one_line(error)}); {fix}") from error
    finally:
        keras.config.set_dtype_policy(policy)
    for layer in _every_layer(copy):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # it computes with copies of its weights
    return copy


def _every_layer(layer: keras.Layer) -> Iterator[keras.Layer]:
    """Also those that a custom layer holds."""
    yield layer
    held = getattr(layer, "layers", None) or keras.tree.flatten(list(vars(layer).values()))
    for inner in {id(one): one for one in held if isinstance(one, keras.Layer)}.values():
        yield from _every_layer(inner)


def _has_fast_kernel(layer: keras.Layer) -> bool:
    """`use_fast_kernels` sets these on the object, and they are not the operators that we fold."""
    own = (value.func for value in vars(layer).values() if isinstance(value, partial))
    return any(getattr(function, "__module__", "").startswith("keras_resnet.") for function in own)


def _edited(config: Any, resized: bool) -> Any:
    if isinstance(config, list | tuple):
        return type(config)(_edited(item, resized) for item in config)
    if not isinstance(config, dict):
        return config
    config = {key: _edited(value, resized) for key, value in config.items() if key != "compile_config"}
    if config.get("class_name") == "DTypePolicy" and config["config"]["name"] in _NARROW:
        config["config"] = {"name": "float32"}
    if config.get("dtype") in _NARROW:
        config["dtype"] = "float32"
    for key in ("batch_shape", "build_input_shape"):
        if resized and len(shape := list(config.get(key) or [])) == 4:
            config[key] = (shape[0], None, None, shape[3])
    return config
