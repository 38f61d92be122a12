"""From pictures to labels, tags, numbers or embeddings, with any kind of model."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_resnet.card import Card
from keras_resnet.data.decoding import LUMA
from keras_resnet.data.images import UnreadablePicture, load_image, noise, ten_crops, unless_unreadable
from keras_resnet.data.parallel import ordered_map
from keras_resnet.detector import UNKNOWN, UNKNOWN_FROM
from keras_resnet.errors import InputError
from keras_resnet.inference.guessing import complete_card, ending_by_outputs, ending_of
from keras_resnet.inference.runtimes import KerasRuntime, Runtime, open_runtime
from keras_resnet.inference.sources import checkpoint_for, locate
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks import Embedding, Task
from keras_resnet.tasks.answers import as_answer


class Classifier:
    """Labels pictures with a catalog model, a run folder, a model file or a Keras model.

    Models from this package carry their labels and resize rule; `labels` and `resize` replace them.
    Any other model needs `preprocess`, which turns a float batch of RGB 0-255 into what it expects.
    `task` says what the outputs of your own model mean, where its last layer and its loss do not.
    `runtime="openvino"` runs an ONNX file in OpenVINO.
    """

    def __init__(
        self,
        model: Any,
        *,
        labels: Any = None,
        task: str | Task | None = None,
        resize: ResizeRule | None = None,
        preprocess: Callable[[np.ndarray], Any] | None = None,
        threads: int | None = None,
        runtime: str | None = None,
    ) -> None:
        kind, source = locate(model)
        self.file = source if isinstance(source, Path) else None
        if kind == "catalog":
            checkpoint_for(model)
        self.runtime = model if isinstance(model, Runtime) else open_runtime(model, threads, runtime)
        if self.runtime.resize is None and preprocess is None:
            raise InputError(
                f"{self.runtime.name} does not say what input range it expects, so it is not from this "
                "package or is cut short; export it with keras-resnet, or in Python use "
                "Classifier(model, preprocess=..., labels=...)"
            )
        (_, shape), *others = self.runtime.output_shapes.items()
        self.tells_unknown = bool(self.runtime.card) and [name for name, _ in others] == [UNKNOWN]
        if len(others) > self.tells_unknown or len(shape) != 2 or not shape[1]:
            raise InputError(
                f"{self.runtime.name} is not a picture classifier; it must give (batch, classes)"
            )
        if (channels := self.runtime.shape[3]) not in (1, 3, None):
            raise InputError(
                f"{self.runtime.name} takes {channels} channels, which no picture has; call it on your arrays"
            )
        rule = resize or self.runtime.resize or (ResizeRule(self.runtime.size) if self.runtime.size else None)
        if rule is None:
            raise InputError(
                f"{self.runtime.name} takes any picture size; choose one with resize=ResizeRule((224, 224))"
            )
        self._preprocess, ending, loss = preprocess, None, None
        if isinstance(self.runtime, KerasRuntime):
            from keras_resnet.models.input_range import check_preprocessing

            check_preprocessing(self.runtime.model, preprocess)
            ending, loss = ending_of(self.runtime.model), getattr(self.runtime.model, "loss", None)
        elif self.runtime.card is None:
            ending = ending_by_outputs(self._run(noise((2, *rule.size, 3)))[0])
        elif preprocess and np.max(preprocess(noise((1, *rule.size, 3)).astype(np.float32))) < 200:
            raise InputError(
                f"preprocess would normalise twice: {self.runtime.name} takes RGB 0-255; leave it out"
            )
        self.card = complete_card(
            self.runtime.name, self.runtime.card, rule, shape[1], ending, loss=loss, labels=labels, task=task
        )
        self._width = len(self.labels) or shape[1]

    @classmethod
    def load(cls, model: Any, **options: Any) -> "Classifier":
        return cls(model, **options)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.card.labels

    def predict(self, pictures: Any, top: int = 5) -> list[Any]:
        """For each picture (a path, encoded bytes, a PIL image or an array), its `top` labels, best first.

        A regression gives a dict of its numbers by name. Either has the attribute `unknown`.
        """
        return list(_strict(self.answers(pictures, top)))

    def answers(self, pictures: Any, top: int = 5) -> Iterator[Any]:
        """Yield what `predict` gives for each picture, or its error, in order and in constant memory."""
        for row in self._rows(pictures, crops=1):
            yield row if isinstance(row, UnreadablePicture) else as_answer(self.best(row[0], top), row[1])

    def probabilities(self, pictures: Any, crops: int = 1) -> np.ndarray:
        """An array of (pictures, labels): probabilities, or a regression's numbers."""
        return self.outputs(pictures, crops)[0]

    def outputs(self, pictures: Any, crops: int = 1) -> tuple[np.ndarray, np.ndarray | None]:
        """The `probabilities`, and whether each picture is unknown if the model can tell."""
        rows = list(_strict(self._rows(pictures, crops)))
        unknown = np.array([row[1] for row in rows], bool) if self.tells_unknown else None
        return np.array([row[0] for row in rows], np.float32).reshape(-1, self._width), unknown

    def embed(self, pictures: Any) -> np.ndarray:
        """An array of (pictures, features): what the head reads. Compare its rows by their cosine."""
        return self.embedder.probabilities(pictures)

    @cached_property
    def embedder(self) -> "Classifier":
        """This model without its head."""
        return (
            self
            if not self.labels
            else _headless(self.runtime, resize=self.card.resize, preprocess=self._preprocess)
        )

    def best(self, probabilities: np.ndarray, top: int = 5) -> Any:
        """The `top` labels of one picture's probabilities."""
        if top < 1:
            raise InputError(f"top must be 1 or more, not {top}")
        return self.card.task.predictions(probabilities, self.labels, top)

    def stream(self, pictures: Any, crops: int = 1) -> Iterator[np.ndarray | UnreadablePicture]:
        """Yield each picture's probabilities, or the error that it gave, in order and in constant memory."""
        return (row if isinstance(row, UnreadablePicture) else row[0] for row in self._rows(pictures, crops))

    def _rows(
        self, pictures: Any, crops: int
    ) -> Iterator[tuple[np.ndarray, bool | None] | UnreadablePicture]:
        check_crops(crops)
        rule = self.card.resize

        def decode(picture: Any) -> np.ndarray | UnreadablePicture:
            return unless_unreadable(ten_crops if crops == 10 else load_image, picture, rule)

        per_batch = max(1, (self.runtime.shape[0] or self.runtime.best_batch) // crops)
        decoded = ordered_map(decode, map(_settled, _as_many(pictures, rule)), ahead=max(2 * per_batch, 16))
        while batch := list(islice(decoded, per_batch)):
            good = [views for views in batch if isinstance(views, np.ndarray)]
            rows = self._means(np.reshape(good, (-1, *rule.size, 3)), crops)
            for views in batch:
                yield next(rows) if isinstance(views, np.ndarray) else views

    def _means(self, images: np.ndarray, crops: int) -> Iterator[tuple[np.ndarray, bool | None]]:
        scores, *unknown = self._run(images)
        scores = self.card.read(scores)
        for at in range(0, len(images), crops):
            flag = bool(unknown[0][at : at + crops].mean() > UNKNOWN_FROM) if self.tells_unknown else None
            yield scores[at : at + crops].mean(axis=0), flag

    def _run(self, images: np.ndarray) -> list[np.ndarray]:
        if self.runtime.shape[3] == 1:
            images = images @ LUMA
        if self._preprocess:
            images = self._preprocess(images.astype(np.float32))
        outputs = list(self.runtime.outputs(images).values())
        if not np.isfinite(outputs[0]).all():
            raise InputError(
                f"{self.runtime.name} gives NaN, so its weights are damaged; train or copy it again"
            )
        return outputs


def _strict(results: Iterable[Any]) -> Iterator[Any]:
    for result in results:
        if isinstance(result, UnreadablePicture):
            raise result
        yield result


def open_embedder(model: Any, **options: Any) -> Classifier:
    """Any MODEL without its head. A backbone's last map is pooled."""
    runtime = (
        model.runtime
        if isinstance(model, Classifier)
        else model
        if isinstance(model, Runtime)
        else open_runtime(model)
    )
    if any(len(shape) == 4 for shape in runtime.output_shapes.values()):
        return _headless(runtime, **options)
    return (model if isinstance(model, Classifier) else Classifier(runtime, **options)).embedder


def embed(model: Any, pictures: Any, **options: Any) -> np.ndarray:
    """An array of (pictures, features) from any MODEL. `options` are those of `Classifier`."""
    return open_embedder(model, **options).probabilities(pictures)


def _headless(runtime: Runtime, **options: Any) -> Classifier:
    if not isinstance(runtime, KerasRuntime):
        raise InputError(
            f"{runtime.name} gives no embeddings; give its run folder, or export it with --embedding"
        )
    from keras_resnet.models.backbone import embedding_model

    card = Card((), runtime.resize, task=Embedding()) if runtime.resize else None
    return Classifier(KerasRuntime(embedding_model(runtime.model), card), task="embedding", **options)


def check_crops(crops: int) -> None:
    if crops not in (1, 10):
        raise InputError(f"crops must be 1 or 10, not {crops}")


def _as_many(pictures: Any, rule: ResizeRule) -> Iterable[Any]:
    """One picture counts as a list of one; iterating it would give letters or rows."""
    if isinstance(pictures, str | bytes | os.PathLike | Image.Image):
        return [pictures]
    if hasattr(pictures, "shape"):
        array = np.asarray(pictures)
        if array.ndim == 2 and array.dtype.kind not in "OSU" and _is_flattened(array, rule):
            raise InputError(
                f"an array of shape {array.shape} looks like flattened pictures; reshape it to (pictures, "
                "height, width, channels)"
            )
        return [array] if array.ndim in (2, 3) and array.dtype.kind not in "OSU" else array
    return pictures


def _is_flattened(array: np.ndarray, rule: ResizeRule) -> bool:
    """Whether its rows are whole pictures, rather than the rows of one grey picture."""
    count, length = array.shape
    for channels in (1, 3):
        side = rule.size[1] if length == channels * math.prod(rule.size) else math.sqrt(length / channels)
        if side >= 8 and side % 1 == 0:
            if length > 16 * count:
                return True
            # In a picture the next row is the closest; here it is the same place one picture row further on.
            rows, step = array[:256].astype(np.float32), int(side) * channels
            changes = (
                rows[:, step:] - rows[:, :-step],
                rows[:, step // 2 :] - rows[:, : -(step // 2)],
                np.diff(rows, axis=0),
            )
            below, aside, next_row = (np.abs(change).mean() for change in changes)
            if 0 < 1.2 * below < min(aside, next_row):
                return True
    return False


def _settled(picture: Any) -> Any:
    """Copy an array or tensor before a thread reads it: a camera may refill one buffer for every frame."""
    return np.array(picture) if getattr(picture, "shape", ()) else picture
