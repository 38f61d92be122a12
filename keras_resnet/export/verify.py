"""Run a written file in its real runtime, and hold it to the Keras model."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_resnet.errors import InputError
from keras_resnet.export.calibrate import BATCH
from keras_resnet.export.graph import INPUT
from keras_resnet.export.options import Format, Options, Target
from keras_resnet.export.pictures import Pictures
from keras_resnet.export.report import Check, ExportError
from keras_resnet.export.source import PROBABILITIES, Source
from keras_resnet.inference.benchmark import time_calls
from keras_resnet.inference.runtimes import open_runtime
from keras_resnet.text import one_line

TOLERANCE = {"float32": 1e-4, "float16": 3e-2}
# A model that is sure, or has a thousand classes and no training, hides a fault in probabilities that are all
# near 0. Their logarithms show it. This is a share of the largest.
LOG_TOLERANCE = {"float32": 1e-3, "float16": 1e-1}
# Int8 may keep a weak model's accuracy by luck while answering differently.
LEAST_AGREEMENT = 0.9
PROBES = 3
LATENCY_SECONDS = 0.1

Outputs = dict[str, np.ndarray]


class Verifier:
    def __init__(self, source: Source, pictures: Pictures | None, options: Options) -> None:
        self._source, self._pictures, self._options = source, pictures, options
        self._images = (
            pictures.check if pictures else _probes(source.graph.at_size(source.size).input_shape(PROBES))
        )
        run = tf.function(source.run, reduce_retracing=True) if pictures else source.run
        self._expected = _in_batches(run, self._images, BATCH, pad=bool(pictures))
        if not all(np.isfinite(values).all() for values in self._expected.values()):
            raise InputError(f"{source.name} gives NaN or infinity; train it again before exporting it")

    def check(self, target: Target, draft: Path) -> tuple[Check, str | None]:
        """The file's figures, and what is wrong with them if anything."""
        batch = self._options.batch_for(target.format)
        try:
            run = _open(target.format, draft, as_classifier=self._source.card is not None)
            found = _in_batches(run, self._images, batch or BATCH, pad=bool(batch))
        except Exception as error:  # the runtimes' errors share no narrower base
            reason = one_line(error.__cause__ or error)
            raise ExportError(f"{target.path.name} does not run ({reason}); try another format") from error
        if any(np.shape(found.get(name, ())) != values.shape for name, values in self._expected.items()):
            raise ExportError(f"{target.path.name} gives outputs of another shape than the Keras model's")
        smallest = np.resize(self._images[:1], (batch or 1, *self._images.shape[1:])).astype(np.float32)
        latency = 1000 * float(np.median(time_calls(lambda: run(smallest), LATENCY_SECONDS)))
        check = Check(len(self._images), latency, *self._compare(found))
        if target.precision == "int8":
            return check, self._int8_fault(check)
        if not check.max_difference <= TOLERANCE[target.precision]:
            return check, f"it differs from the Keras model by {check.max_difference:.2g}"
        if self._source.is_classifier:
            ours, theirs = (
                np.log(np.maximum(side[PROBABILITIES], 1e-30)) for side in (found, self._expected)
            )
            if (gap := _relative(ours, theirs, floor=1)) > LOG_TOLERANCE[target.precision]:
                return check, f"its logits differ from the Keras model's by {gap:.2%}"
        return check, None

    def _compare(self, found: Outputs) -> tuple[float, float | None, float | None, float | None]:
        """The largest difference, the agreement, the accuracy and the float model's accuracy."""
        if not self._source.is_classifier:
            errors = [_relative(found[name], values) for name, values in self._expected.items()]
            return float(np.max(errors)), None, None, None
        ours, theirs = found[PROBABILITIES], self._expected[PROBABILITIES]
        difference = float(np.abs(ours - theirs).max())
        if not self._pictures:
            return difference, None, None, None
        ours, theirs, truth = _labels(ours), _labels(theirs), self._pictures.labels
        accuracy, float_accuracy = (
            None if truth is None else float(np.mean(x == truth)) for x in (ours, theirs)
        )
        return difference, float(np.mean(ours == theirs)), accuracy, float_accuracy

    def _int8_fault(self, check: Check) -> str | None:
        assert check.agreement is not None
        least, kept = self._options.min_agreement, self._options.min_accuracy_kept
        if check.accuracy is not None and check.float_accuracy is not None:
            if check.accuracy < kept * check.float_accuracy:
                return (
                    f"it scores {check.accuracy:.1%} on {check.pictures} pictures, under {kept:.1%} of "
                    f"the float model's {check.float_accuracy:.1%}"
                )
            least = min(least, LEAST_AGREEMENT)
        if check.agreement < least:
            return (
                f"it agrees with the float model on {check.agreement:.1%} of {check.pictures} pictures, "
                f"under {least:.1%}"
            )
        return None


def operators(format: Format, path: Path) -> dict[str, int]:
    if format == "onnx":
        names = [node.op_type for node in onnx.load(path).graph.node]
    elif format == "tflite":
        model: Any = flatbuffer_utils.convert_bytearray_to_object(path.read_bytes())
        names = [
            str(flatbuffer_utils.opcode_to_name(model, op.opcodeIndex)) for op in model.subgraphs[0].operators
        ]
    else:
        library = (
            SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def.library
        )
        network = next(
            function
            for function in library.function
            if function.signature.name.startswith("__inference_network_")
        )
        bookkeeping = ("Const", "Identity", "NoOp", "ReadVariableOp")
        names = [node.op for node in network.node_def if node.op not in bookkeeping]
    return dict(Counter(names).most_common())


def _open(format: Format, path: Path, as_classifier: bool) -> Callable[[np.ndarray], dict[str, Any]]:
    if format == "onnx":
        onnx.checker.check_model(path)
    if as_classifier:  # the way that `predict` will open it
        runtime = open_runtime(path)
        return lambda images: {PROBABILITIES: runtime(images)}
    if format == "onnx":
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda images: dict(zip(names, session.run(names, {INPUT: images}), strict=True))
    if format == "tflite":
        runner = Interpreter(model_content=path.read_bytes()).get_signature_runner()
        return lambda images: runner(**{INPUT: images})
    loaded = tf.saved_model.load(path)  # owns the variables, so it must outlive the call
    return lambda images: loaded.serve(images)


def _in_batches(
    run: Callable[[np.ndarray], dict[str, Any]], images: np.ndarray, size: int, pad: bool
) -> Outputs:
    parts = []
    for start in range(0, len(images), size):
        batch = images[start : start + size].astype(np.float32)
        parts.append(run(np.resize(batch, (size, *batch.shape[1:])) if pad else batch))
    return {name: np.concatenate([part[name] for part in parts])[: len(images)] for name in parts[0]}


def _probes(shape: tuple[int, ...]) -> np.ndarray:
    """Stand-ins for photos, with blotches of colour at several scales."""
    random = np.random.default_rng(0)
    count, height, width, channels = shape
    layers = [tf.image.resize(random.random((count, n, n, channels)), (height, width)) for n in (2, 7, 31)]
    return np.clip(170 * np.sum(layers, axis=0) - 128, 0, 255).round()


def _relative(found: np.ndarray, expected: np.ndarray, floor: float = 1e-30) -> float:
    return float(np.abs(np.subtract(found, expected, dtype=float)).max() / max(np.abs(expected).max(), floor))


def _labels(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.argmax(axis=1) if probabilities.shape[1] > 1 else probabilities[:, 0] > 0.5
