"""Hand numbered batches to `model.fit` in the form that its back end reads best, made ahead on threads."""

from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_resnet.data.parallel import ordered_map

Batch = tuple[Any, ...]


def stream(batch: Callable[[int], Batch], steps: range, threads: int) -> Any:
    if keras.backend.backend() != "tensorflow":
        return _Ahead(batch, steps, threads)
    import tensorflow as tf

    sample = batch(steps.start)

    def tensors(step: Any) -> tuple[Any, ...]:
        flat = keras.tree.flatten(sample)
        parts = tf.numpy_function(
            lambda n: keras.tree.flatten(batch(int(n))), [step], [like.dtype for like in flat], False
        )
        shaped = [tf.ensure_shape(part, like.shape) for part, like in zip(parts, flat, strict=True)]
        return keras.tree.pack_sequence_as(sample, shaped)

    # There is nothing to tune, and `fit` would end by waiting for the tuner's thread, for up to a minute.
    options = tf.data.Options()
    options.autotune.enabled = False
    numbers = tf.data.Dataset.range(steps.start, steps.stop)
    return numbers.map(tensors, threads).prefetch(1).with_options(options)


class _Ahead(keras.utils.PyDataset):
    """Not a generator, because `fit` starts its input afresh at times, and would then skip batches."""

    def __init__(self, batch: Callable[[int], Batch], steps: range, threads: int) -> None:
        super().__init__()
        self._batch, self._steps, self._threads = batch, steps, threads
        self._expected = -1
        self._coming: Iterator[Batch] = iter(())

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> Batch:
        if index != self._expected:
            self._coming = ordered_map(self._batch, self._steps[index:], self._threads + 1, self._threads)
        self._expected = index + 1
        return next(self._coming)
