"""The teacher sees each picture once. Its maps, cut and turned along with the picture, answer every view."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import keras
import numpy as np
from keras import ops

from keras_resnet.data.batches import Batch, TrainingBatches
from keras_resnet.data.splits import Split
from keras_resnet.files import atomic
from keras_resnet.models.backbone import last_map
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import track
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks.base import Head
from keras_resnet.training.hints import hint_axes, regression, resampled
from keras_resnet.training.kernels import use_fast_kernels
from keras_resnet.training.probe import BATCH, decoded, in_batches, pooled_body

STORED_CELLS, HINTED_CELLS = 8, 5  # the most along a side
FEWEST_PICTURES, MOST_BYTES = 1024, 1e9
FITTED_STEPS = 16


@dataclass(eq=False)
class Lessons(TrainingBatches):
    """`((pictures, hints), targets)`. A target is half the label and half the teacher's output."""

    maps: np.ndarray = field(kw_only=True)  # pictures × rows × columns × (logits, then hints)

    def answers(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The teacher's logits and hints for a step's views, whatever their size."""
        rows, draws, looks, _ = self.drawn(step)
        height, width = (min(side, HINTED_CELLS) for side in self.maps.shape[1:3])
        maps = self.views().of_maps(self.maps[rows], draws, looks, (height, width))
        return maps[..., : self.classes].mean((1, 2)), maps[..., self.classes :]

    def batch(self, step: int, size: tuple[int, int] | None = None) -> Batch:
        (images, labels), (logits, hints) = super().batch(step, size), self.answers(step)
        return (images, hints), (labels + self.split.task.activate(logits)) / 2

    def heads_for(self, student: keras.Model, size: tuple[int, int]) -> tuple[Head, Head]:
        """Regressions from the student's pooled features to the teacher's logits, and to its hints."""
        body, steps = pooled_body(student), range(FITTED_STEPS)
        # After a cut the norms' stored statistics are stale, and training will use the batch's.
        images = (self.batch(step, size)[0][0].astype(np.float32) for step in steps)
        features = np.concatenate([ops.convert_to_numpy(body(batch, training=True)) for batch in images])
        answers = np.vstack(
            [np.hstack([logits, hints.mean((1, 2))]) for logits, hints in map(self.answers, steps)]
        )
        kernels, biases = (np.split(part, [self.classes], -1) for part in regression(features, answers))
        return [kernels[0], biases[0]], [kernels[1], biases[1]]


def write_maps(file: Path, teacher: keras.Model, pictures: Split, rule: ResizeRule, seconds: float) -> None:
    """For the first of the `pictures`: all of them, or as many as the `seconds` and `MOST_BYTES` allow."""
    look = _map_maker(teacher)
    batches: Iterator[np.ndarray] = (in_batches(look, [images]) for images in decoded(pictures, rule))
    sample = [next(batches)]  # which pays for tracing
    began = time.monotonic()
    sample += islice(batches, FEWEST_PICTURES // BATCH - 1)
    in_time = seconds * BATCH * len(sample) / max(time.monotonic() - began, 1e-3)

    centre, axes = hint_axes(np.concatenate([maps.mean((1, 2)) for maps in sample]))
    kernel, bias = teacher.get_layer(HEAD).get_weights()
    kernel, bias = np.hstack([kernel, axes]), np.hstack([bias, -centre @ axes])
    shape = (*sample[0].shape[1:3], len(bias))
    count = min(int(max(min(in_time, MOST_BYTES / 2 / math.prod(shape)), FEWEST_PICTURES)), len(pictures))
    with atomic(file) as draft, draft.open("wb") as written:
        header = {"descr": "<f2", "fortran_order": False, "shape": (count, *shape)}
        np.lib.format.write_array_header_1_0(written, header)
        for maps in track(islice(chain.from_iterable(chain(sample, batches)), count), "Asking", count):
            written.write((np.tensordot(maps, kernel, 1) + bias).astype("<f2").tobytes())


def _map_maker(teacher: keras.Model) -> Callable[[np.ndarray], np.ndarray]:
    cells = tuple(min(side, STORED_CELLS) for side in last_map(teacher).shape[1:3])
    maps = keras.layers.Lambda(lambda x: resampled(x, cells), dtype="float32")(last_map(teacher))
    model = keras.Model(teacher.input, maps)
    use_fast_kernels(model)
    return model.predict_on_batch
