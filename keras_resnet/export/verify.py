"""Run a written file in its real runtime, and hold it to the Keras model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_resnet.data.parallel import usable_cores
from keras_resnet.detector import UNKNOWN, UNKNOWN_FROM
from keras_resnet.errors import InputError
from keras_resnet.export.int8.calibrate import BATCH
from keras_resnet.export.int8.pictures import Pictures
from keras_resnet.export.options import Options, Target
from keras_resnet.export.report import ExportedFile, ExportError
from keras_resnet.export.traced import TracedModel
from keras_resnet.inference.benchmark import time_calls
from keras_resnet.tasks import Regression
from keras_resnet.text import one_line

TOLERANCE = {"float32": 1e-4, "float16": 3e-2}
# A model that is sure, or has a thousand classes and no training, hides a fault in probabilities that are all
# near 0. Their logarithms show it. This is a share of the largest.
LOG_TOLERANCE = {"float32": 1e-3, "float16": 1e-1}
SMALLEST_SIGMOID = 1e-4  # ONNX Runtime's is good to about 1e-7, and gives 0 below that
# Int8 may keep a weak model's accuracy by luck while answering differently.
LEAST_AGREEMENT = 0.9
MOST_FLIPPED = 0.1  # the share of pictures on which int8 may plainly reverse `unknown`
PROBES = 3
LATENCY_SECONDS = 0.1

Outputs = dict[str, np.ndarray]


class Verifier:
    def __init__(self, traced: TracedModel, pictures: Pictures | None, options: Options) -> None:
        self._traced, self._pictures, self._options = traced, pictures, options
        self._strangers = _probes(traced.graph.at_size(traced.size).input_shape(PROBES))
        self._images = pictures.check if pictures else self._strangers
        self._run = tf.function(traced.run, reduce_retracing=True) if pictures else traced.run
        self._expected = _in_batches(self._run, self._images, BATCH, pad=bool(pictures))
        if not all(np.isfinite(values).all() for values in self._expected.values()):
            raise InputError(f"{traced.name} gives NaN or infinity; train it again before exporting it")

    def check(self, target: Target, draft: Path) -> tuple[ExportedFile, str | None]:
        """The file's figures, and what is wrong with them if anything."""
        batch = self._options.batch_for(target.format)
        try:
            run = target.format.reader(draft, usable_cores()).outputs
            found = _in_batches(run, self._images, batch or BATCH, pad=False)
        except Exception as error:  # the runtimes' errors share no narrower base
            reason = one_line(error.__cause__ or error)
            raise ExportError(f"{target.path.name} does not run ({reason}); try another format") from error
        if not all(np.isfinite(values).all() for values in found.values()):
            raise ExportError(f"{target.path.name} gives NaN or infinity; try another format or precision")
        if any(np.shape(found.get(name, ())) != values.shape for name, values in self._expected.items()):
            raise ExportError(f"{target.path.name} gives outputs of another shape than the Keras model's")
        smallest = np.resize(self._images[:1], (batch or 1, *self._images.shape[1:])).astype(np.float32)
        latency = time_calls(lambda: run(smallest), LATENCY_SECONDS).median_ms
        check = ExportedFile(
            target.path,
            target.format.name,
            target.precision,
            len(self._images),
            latency,
            *self._compare(found),
        )
        if UNKNOWN in found and self._traced.meaning:
            check, fault = self._check_unknown(check, found[UNKNOWN], run, batch or BATCH)
            if fault:
                return check, fault
        if target.precision == "int8":
            return check, self._int8_fault(check)
        if not check.max_difference <= TOLERANCE[target.precision]:
            return check, f"it differs from the Keras model by {check.max_difference:.2g}"
        if (card := self._traced.meaning) and card.task.activation and not card.logits:
            floor = SMALLEST_SIGMOID if card.task.activation == "sigmoid" else 1e-30
            ours, theirs = (
                np.log(np.maximum(side[card.task.output_name], floor)) for side in (found, self._expected)
            )
            if (gap := _relative(ours, theirs, floor=1)) > LOG_TOLERANCE[target.precision]:
                return check, f"its logits differ from the Keras model's by {gap:.2%}"
        return check, None

    def _check_unknown(
        self, check: ExportedFile, found: np.ndarray, run: Any, batch: int
    ) -> tuple[ExportedFile, str | None]:
        """On the user's pictures, and on made-up ones, which must stay strangers."""
        ours = np.concatenate([found, _in_batches(run, self._strangers, batch, pad=False)[UNKNOWN]])
        theirs = np.concatenate([self._expected[UNKNOWN], self._expected_of_strangers])
        same, gaps = (ours > UNKNOWN_FROM) == (theirs > UNKNOWN_FROM), np.abs(ours - theirs)
        if check.precision == "int8":  # which may tip a close call either way
            far = gaps > UNKNOWN_FROM
            wrong = self._options.min_agreement and (far.mean() > MOST_FLIPPED or far[-PROBES:].all())
        else:
            wrong = gaps.max() > 10 * TOLERANCE[check.precision]
        fault = f"its `unknown`, which --no-unknown leaves out, is off by up to {gaps.max():.2g}"
        return replace(check, unknown_agreement=float(same.mean())), fault if wrong else None

    @cached_property
    def _expected_of_strangers(self) -> np.ndarray:
        return _in_batches(self._run, self._strangers, BATCH, pad=bool(self._pictures))[UNKNOWN]

    def _compare(self, found: Outputs) -> tuple[float, float | None, float | None, float | None]:
        """The largest difference, the agreement, the file's score and the Keras model's."""
        difference = max(_relative(found[name], values) for name, values in self._expected.items())
        if not (card := self._traced.meaning):
            return difference, None, None, None
        (name, *_), task = self._traced.graph.outputs, card.task
        ours, theirs = found[name], self._expected[name]
        difference = _relative(ours, theirs) if card.logits else task.largest_error(ours, theirs)
        if not self._pictures:
            return difference, None, None, None
        agreement, truth = task.agreement(card.read(ours), card.read(theirs)), self._pictures.labels
        if card.logits and not card.named:  # only a guess says that they are logits, and not amounts
            agreement = min(agreement, Regression().agreement(ours, theirs))
        score, float_score = (
            None if truth is None else task.score(truth, card.read(x)) for x in (ours, theirs)
        )
        return difference, agreement, score, float_score

    def _int8_fault(self, check: ExportedFile) -> str | None:
        assert check.agreement is not None and self._traced.meaning
        least, task = self._options.min_agreement, self._traced.meaning.task
        if check.accuracy is not None and check.float_accuracy is not None:
            worst, show = (
                task.worst_allowed(check.float_accuracy, self._options.min_accuracy_kept),
                task.metric.show,
            )
            if task.metric.gain(check.accuracy, worst) < 0:
                return (
                    f"its {task.metric.title} is {show(check.accuracy)} on {check.pictures} pictures, "
                    "where the "
                    f"float model's {show(check.float_accuracy)} allows {show(worst)}"
                )
            least = min(least, LEAST_AGREEMENT)
        if least and check.agreement < least:
            return (
                f"it agrees with the float model by {check.agreement:.1%} on {check.pictures} pictures, "
                f"under {least:.1%}"
            )
        return None


def gives_the_same(traced: TracedModel, file: Target) -> bool:
    """Whether an existing file is of this model, by its labels and its answers."""
    images = _probes(traced.graph.at_size(traced.size).input_shape(PROBES))
    with suppress(InputError, ValueError):
        runtime = file.format.reader(file.path, 1)
        if runtime.size == traced.size and (runtime.card and runtime.card.labels) == (
            traced.card and traced.card.labels
        ):
            found, expected = runtime.outputs(images), traced.run(images)
            return all(np.allclose(found.get(name, np.nan), x, 1e-2, 1e-30) for name, x in expected.items())
    return False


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
