"""One thin adapter for each runtime. Each takes a batch of pictures and gives what its model gives."""

import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from keras_resnet.card import CARD_FILE, Card, stored_card
from keras_resnet.data.parallel import usable_cores
from keras_resnet.detector import UNKNOWN
from keras_resnet.environment import (
    import_openvino,
    require,
    set_library_defaults,
    tensorflows_smallest_batch,
)
from keras_resnet.errors import InputError, check_choice
from keras_resnet.inference.sources import load_keras, locate, reading
from keras_resnet.resize_rule import ResizeRule

ONNX_CARD_KEY = "keras_resnet"
UNKNOWN_SIGNATURE = "with_unknown"  # of a SavedModel, whose outputs have no order


def open_runtime(model: Any, threads: int | None = None, runtime: str | None = None) -> "Runtime":
    """Open any MODEL. `threads` applies to ONNX and TFLite files, and defaults to every usable core."""
    check_choice("runtime", runtime, (None, "openvino"))
    kind, source = locate(model)
    threads = threads or usable_cores()
    if runtime:
        if kind != "onnx":
            raise InputError(
                "OpenVINO runs ONNX files; give an exported .onnx file, or use `predict` with its cache"
            )
        return OpenVinoRuntime(source, threads)
    return READERS[kind](source, threads) if kind in READERS else KerasRuntime(*load_keras(source))


class Runtime(ABC):
    """A model that is ready to run. `shape` is its input's, with None for each free dimension."""

    engine: str
    best_batch = 16
    smallest_batch = 1

    def __init__(
        self, name: str, card: Card | None, inputs: Sequence[Any], outputs: Mapping[str, Sequence[Any]]
    ) -> None:
        takes = [_dimensions(shape) for shape in inputs]
        if [len(shape) for shape in takes] != [4]:
            raise InputError(f"{name} takes {takes}; it must take one (batch, height, width, channels)")
        self.name, self.card, self.shape = name, card, takes[0]
        self.output_shapes = {output: _dimensions(shape) for output, shape in outputs.items()}
        self.resize: ResizeRule | None = card.resize if card else None  # None marks a foreign model
        height, width = self.shape[1:3]
        self.size = (height, width) if height and width else None

    def __call__(self, images: Any) -> np.ndarray:
        """The first output."""
        return next(iter(self.outputs(images).values()))

    def outputs(self, images: Any) -> dict[str, np.ndarray]:
        images = np.asarray(images)
        if images.ndim != 4 or any(
            wanted not in (None, given)
            for wanted, given in zip(self.shape[1:], images.shape[1:], strict=True)
        ):
            raise InputError(f"{self.name} takes batches of shape {self.shape}, not {images.shape}")
        count, batch = len(images), self.shape[0] or max(len(images), self.smallest_batch)
        if missing := -count % batch if count else batch:
            images = np.pad(images, [(0, missing), (0, 0), (0, 0), (0, 0)])
        parts = zip(*(self._run(part) for part in np.split(images, len(images) // batch)), strict=True)
        joined = (np.concatenate(rows, dtype=np.float32)[:count] for rows in parts)
        return dict(zip(self.output_shapes, joined, strict=True))

    @abstractmethod
    def _run(self, images: np.ndarray) -> Sequence[Any]:
        """Each output, in the order of `output_shapes`."""


def _dimensions(shape: Sequence[Any]) -> tuple[int | None, ...]:
    """Runtimes mark a free dimension with None, -1 or a name."""
    return tuple(int(n) if isinstance(n, int | np.integer) and n > 0 else None for n in shape)


def _cast(values: np.ndarray, dtype: Any) -> np.ndarray:
    if np.issubdtype(dtype, np.integer) and values.dtype != dtype:
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.ascontiguousarray(values, dtype)


class OnnxRuntime(Runtime):
    engine = "ONNX Runtime"
    best_batch = 4  # more would be no faster, and the feature maps would leave the processor's cache

    def __init__(self, path: Path, threads: int) -> None:
        require("onnx", "an ONNX file")
        set_library_defaults()
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # failures arrive as exceptions anyway
        with reading(path, "ONNX"):
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            stored = self._session.get_modelmeta().custom_metadata_map.get(ONNX_CARD_KEY)
            inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
            card = Card.from_json(stored) if stored else None
            super().__init__(str(path), card, [i.shape for i in inputs], {o.name: o.shape for o in outputs})
            element = inputs[0].type.removeprefix("tensor(").removesuffix(")")
            self._input, self._dtype = inputs[0].name, np.dtype("float32" if element == "float" else element)

    def _run(self, images: np.ndarray) -> Sequence[Any]:
        return self._session.run(None, {self._input: _cast(images, self._dtype)})


class OpenVinoRuntime(Runtime):
    """Runs one picture at a time, which keeps its feature maps in the processor's cache."""

    engine = "OpenVINO"

    def __init__(self, path: Path, threads: int) -> None:
        core = import_openvino().Core()
        with reading(path, "ONNX"):
            model, key = core.read_model(path), ["framework", ONNX_CARD_KEY]
            card = Card.from_json(model.get_rt_info(key).astype(str)) if model.has_rt_info(key) else None
            if len(model.inputs) == 1 and (shape := model.input().partial_shape)[0].is_dynamic:
                model.reshape([1, *list(shape)[1:]])
            takes, gives = (
                {end.any_name: [n.get_max_length() for n in end.partial_shape] for end in side}
                for side in (model.inputs, model.outputs)
            )
            super().__init__(str(path), card, list(takes.values()), gives)
            settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
            self._request = core.compile_model(model, "CPU", settings).create_infer_request()
        self._dtype = model.input().element_type.to_dtype()
        self._lock = Lock()  # a request has one set of buffers

    def _run(self, images: np.ndarray) -> Sequence[Any]:
        with self._lock:
            return self._request.infer(_cast(images, self._dtype), share_inputs=True).to_tuple()


class LiteRuntime(Runtime):
    engine = "LiteRT"
    best_batch = 1  # a new batch size makes the interpreter plan its memory and pack its weights again

    def __init__(self, path: Path, threads: int) -> None:
        require("tflite", "a TFLite file")
        from ai_edge_litert.interpreter import Interpreter

        with reading(path, "TFLite"):
            card = stored_card(path) if zipfile.is_zipfile(path) else None
            self._interpreter = Interpreter(model_content=path.read_bytes(), num_threads=threads)
            inputs, outputs = self._interpreter.get_input_details(), self._interpreter.get_output_details()
            gives = {tensor["name"]: tensor["shape_signature"] for tensor in outputs}
            super().__init__(str(path), card, [tensor["shape_signature"] for tensor in inputs], gives)
            self._interpreter.allocate_tensors()
        self._input, self._outputs = inputs[0], outputs
        self._planned = tuple(self._input["shape"])
        self._lock = Lock()  # an interpreter has one set of buffers

    def _run(self, images: np.ndarray) -> Sequence[Any]:
        scale, zero = self._input["quantization"]
        if scale and (scale, zero) != (1, 0):
            images = images / np.float32(scale) + zero
        with self._lock:
            if images.shape != self._planned:
                self._interpreter.resize_tensor_input(self._input["index"], images.shape)
                self._interpreter.allocate_tensors()
                self._planned = images.shape
            self._interpreter.set_tensor(self._input["index"], _cast(images, self._input["dtype"]))
            self._interpreter.invoke()
            return [self._read(tensor) for tensor in self._outputs]

    def _read(self, tensor: dict[str, Any]) -> np.ndarray:
        values, (scale, zero) = self._interpreter.get_tensor(tensor["index"]), tensor["quantization"]
        return (values.astype(np.float32) - zero) * scale if scale else values


class SavedModelRuntime(Runtime):
    engine = "TensorFlow"

    def __init__(self, path: Path, threads: int) -> None:
        require("tensorflow", "a SavedModel")
        set_library_defaults()
        import tensorflow as tf

        with reading(path, "SavedModel"):
            stored = path / "assets.extra" / CARD_FILE
            card = Card.from_json(stored.read_bytes()) if stored.is_file() else None
            self._loaded = tf.saved_model.load(path)  # owns the variables that the signature reads
            signatures = self._loaded.signatures
            self._serve = signatures.get(UNKNOWN_SIGNATURE) or signatures["serving_default"]
            inputs, outputs = self._serve.structured_input_signature[1], self._serve.structured_outputs
            gives = {
                name: tensor.shape.as_list()
                for name, tensor in sorted(outputs.items(), key=lambda one: one[0] == UNKNOWN)
            }
            super().__init__(str(path), card, [tensor.shape.as_list() for tensor in inputs.values()], gives)
        ((self._input, spec),) = inputs.items()
        self._dtype, self.smallest_batch = spec.dtype.as_numpy_dtype, tensorflows_smallest_batch()

    def _run(self, images: np.ndarray) -> Sequence[Any]:
        outputs = self._serve(**{self._input: _cast(images, self._dtype)})
        return [outputs[name] for name in self.output_shapes]


class KerasRuntime(Runtime):
    """Runs the model's compiled step, without the data pipeline that `predict` builds for each call."""

    engine = "Keras"

    def __init__(self, model: Any, card: Card | None = None) -> None:
        from keras_resnet.models.unknown import with_unknown
        from keras_resnet.weights.cards import resize_rule_of

        if not getattr(model, "inputs", None):
            raise InputError(f"{model.name} has no known input shape; build it on a keras.Input")
        gives = {tensor.name: tensor.shape for tensor in model.outputs}
        both = with_unknown(model, card)
        gives |= {UNKNOWN: both.outputs[1].shape} if both else {}
        super().__init__(model.name, card, [tensor.shape for tensor in model.inputs], gives)
        self.model, self._running = model, both or model
        self.resize = self.resize or resize_rule_of(model)
        self.smallest_batch = tensorflows_smallest_batch()

    def _run(self, images: np.ndarray) -> Sequence[Any]:
        from keras import tree

        outputs = tree.flatten(self._running.predict_on_batch(_cast(images, np.float32)))
        return [np.asarray(output, np.float32) for output in outputs]


READERS: dict[str, Callable[[Path, int], Runtime]] = {
    "onnx": OnnxRuntime,
    "tflite": LiteRuntime,
    "savedmodel": SavedModelRuntime,
}
