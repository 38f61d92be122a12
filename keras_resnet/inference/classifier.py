"""From pictures to labels, with any kind of model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from keras_resnet.card import Card, ResizeRule
from keras_resnet.data.images import UnreadablePicture, load_image, noise, ten_crops, unless_unreadable
from keras_resnet.data.parallel import ordered_map
from keras_resnet.errors import InputError
from keras_resnet.inference.guessing import ends_in_logits
from keras_resnet.inference.runtimes import KerasRuntime, Runtime, open_runtime
from keras_resnet.inference.sources import checkpoint_for, locate

_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


class Classifier:
    """Labels pictures with a catalog model, a run folder, a model file or a Keras model.

    Models from this package carry their labels and resize rule; `labels` and `resize` replace them.
    Any other model needs `preprocess`, which turns a float batch of RGB 0-255 into what it expects.
    `runtime="openvino"` runs an ONNX file in OpenVINO.
    """

    def __init__(
        self,
        model: Any,
        *,
        labels: Sequence[str] | None = None,
        resize: ResizeRule | None = None,
        preprocess: Callable[[np.ndarray], Any] | None = None,
        threads: int | None = None,
        runtime: str | None = None,
    ) -> None:
        if locate(model)[0] == "catalog":
            checkpoint_for(model)
        self.runtime = model if isinstance(model, Runtime) else open_runtime(model, threads, runtime)
        if self.runtime.resize is None and preprocess is None:
            raise InputError(
                f"{self.runtime.name} does not say what input range it expects, so it is not from this "
                "package or is cut short; export it with keras-resnet, or in Python use "
                "Classifier(model, preprocess=..., labels=...)"
            )
        shape, *others = self.runtime.output_shapes.values()
        if others or len(shape) != 2 or not shape[1] or self.runtime.shape[3] not in (1, 3, None):
            raise InputError(
                f"{self.runtime.name} is not a picture classifier; it must give (batch, classes)"
            )
        if shape[1] < 2:
            raise InputError(
                f"{self.runtime.name} gives a single score; give it one for each class, as with Dense(2)"
            )
        self.card = _complete_card(self.runtime, shape[1], labels, resize)
        self._preprocess = preprocess
        self._logits = False
        if isinstance(self.runtime, KerasRuntime):
            self._logits = ends_in_logits(self.runtime.model)
        elif self.runtime.resize is None:  # a file from elsewhere may end without a softmax
            scores = self._run(noise((2, *self.card.resize.size, 3)))
            self._logits = bool(scores.min() < 0 or scores.max() > 1)

    @classmethod
    def load(cls, model: Any, **options: Any) -> "Classifier":
        return cls(model, **options)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.card.labels

    def predict(self, pictures: Any, top: int = 5) -> list[Any]:
        """For each picture (a path, encoded bytes, a PIL image or an array), its `top` labels, best first."""
        return [self.best(row, top) for row in self._strict(pictures, crops=1)]

    def probabilities(self, pictures: Any, crops: int = 1) -> np.ndarray:
        """An array of (pictures, classes)."""
        return np.array(list(self._strict(pictures, crops)), np.float32).reshape(-1, len(self.labels))

    def best(self, probabilities: np.ndarray, top: int = 5) -> Any:
        """The `top` labels of one picture's probabilities."""
        if top < 1:
            raise InputError(f"top must be 1 or more, not {top}")
        return self.card.task.predictions(probabilities, self.labels, top)

    def stream(self, pictures: Any, crops: int = 1) -> Iterator[np.ndarray | UnreadablePicture]:
        """Yield each picture's probabilities, or the error that it gave, in order and in constant memory."""
        check_crops(crops)
        rule = self.card.resize

        def decode(picture: Any) -> np.ndarray | UnreadablePicture:
            return unless_unreadable(ten_crops if crops == 10 else load_image, picture, rule)

        per_batch = max(1, (self.runtime.shape[0] or self.runtime.best_batch) // crops)
        decoded = ordered_map(decode, map(_settled, _as_many(pictures)), ahead=max(2 * per_batch, 16))
        while batch := list(islice(decoded, per_batch)):
            good = [views for views in batch if isinstance(views, np.ndarray)]
            rows = iter(
                self._run(np.reshape(good, (-1, *good[0].shape[-3:]))).reshape(len(good), crops, -1)
                if good
                else ()
            )
            for views in batch:
                yield next(rows).mean(axis=0) if isinstance(views, np.ndarray) else views

    def _strict(self, pictures: Any, crops: int) -> Iterator[np.ndarray]:
        for result in self.stream(pictures, crops):
            if isinstance(result, UnreadablePicture):
                raise result
            yield result

    def _run(self, images: np.ndarray) -> np.ndarray:
        if self.runtime.shape[3] == 1:
            images = images @ _LUMA
        if self._preprocess:
            images = self._preprocess(images.astype(np.float32))
        scores = self.runtime(images)
        if not np.isfinite(scores).all():
            raise InputError(
                f"{self.runtime.name} gives NaN, so its weights are damaged; train or copy it again"
            )
        return self.card.task.activate(scores) if self._logits else scores


def check_crops(crops: int) -> None:
    if crops not in (1, 10):
        raise InputError(f"crops must be 1 or 10, not {crops}")


def _as_many(pictures: Any) -> Iterable[Any]:
    """One picture counts as a list of one; iterating it would give letters or rows."""
    if isinstance(pictures, str | bytes | os.PathLike | Image.Image):
        return [pictures]
    if hasattr(pictures, "shape"):
        array = np.asarray(pictures)
        return [array] if array.ndim in (2, 3) and array.dtype.kind not in "OSU" else array
    return pictures


def _settled(picture: Any) -> Any:
    """Copy an array or tensor before a thread reads it: a camera may refill one buffer for every frame."""
    return np.array(picture) if getattr(picture, "shape", ()) else picture


def _complete_card(
    runtime: Runtime, width: int, labels: Sequence[str] | None, resize: ResizeRule | None
) -> Card:
    resize = resize or runtime.resize or (ResizeRule(runtime.size) if runtime.size else None)
    if resize is None:
        raise InputError(
            f"{runtime.name} takes any picture size; choose one with resize=ResizeRule((224, 224))"
        )
    stored = runtime.card or Card(tuple(map(str, range(width))), resize)
    card = replace(stored, resize=resize, labels=stored.labels if labels is None else tuple(labels))
    if len(card.labels) != width:
        raise InputError(f"{runtime.name} has {width} classes but {len(card.labels)} labels; give one each")
    return card
