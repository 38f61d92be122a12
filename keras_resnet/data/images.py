"""The one resize rule, for training, calibration, evaluation and prediction."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from keras_resnet.data.decoding import Source, UnreadablePicture, decode
from keras_resnet.data.parallel import ordered_map
from keras_resnet.resize_rule import ResizeRule

__all__ = ["Source", "UnreadablePicture", "cut", "load_batches", "load_image", "ten_crops"]

Box = tuple[float, float, float, float]  # left, top, right, bottom


def load_image(source: Source, rule: ResizeRule) -> np.ndarray:
    """One picture as a model takes it: height × width × RGB, uint8."""
    return _crops(source, rule, [(0.5, 0.5)])[0]


def ten_crops(source: Source, rule: ResizeRule) -> np.ndarray:
    """The centre and the four corners, then their mirror images."""
    crops = np.stack(_crops(source, rule, [(0.5, 0.5), (0, 0), (1, 0), (0, 1), (1, 1)]))
    return np.concatenate([crops, crops[:, :, ::-1]])


def load_batches(sources: Iterable[Source], rule: ResizeRule, batch_size: int = 32) -> Iterator[np.ndarray]:
    return in_stacks(lambda source: load_image(source, rule), sources, batch_size)


def in_stacks(
    load: Callable[[Any], np.ndarray], items: Iterable[Any], batch_size: int
) -> Iterator[np.ndarray]:
    images = ordered_map(load, items, ahead=2 * batch_size)
    while batch := list(islice(images, batch_size)):
        yield np.stack(batch)


def cut(picture: Image.Image, box: Box, rule: ResizeRule) -> np.ndarray:
    """Resample `box` to the rule's size, with antialiasing."""
    left, top, right, bottom = box
    inside = max(left, 0), max(top, 0), min(right, picture.width), min(bottom, picture.height)
    resampling = Image.Resampling[rule.interpolation.upper()]
    return np.asarray(picture.resize(rule.size[::-1], resampling, box=inside))


def _crops(source: Source, rule: ResizeRule, anchors: list[tuple[float, float]]) -> list[np.ndarray]:
    height, width = rule.size
    cover_height, cover_width = int(height / rule.crop), int(width / rule.crop)
    # With twice the pixels that we need, a JPEG's reduced scale leaves no trace in the result.
    picture = decode(source, 2 * max(cover_height, cover_width), rule)
    if rule.stretch:
        scaled_width, scaled_height = cover_width, cover_height
    elif picture.width * cover_height <= picture.height * cover_width:
        scaled_width, scaled_height = cover_width, cover_width * picture.height // picture.width
    else:
        scaled_width, scaled_height = cover_height * picture.width // picture.height, cover_height
    x_step, y_step = picture.width / scaled_width, picture.height / scaled_height
    corners = [(round((scaled_width - width) * x), round((scaled_height - height) * y)) for x, y in anchors]
    return [
        cut(picture, (left * x_step, top * y_step, (left + width) * x_step, (top + height) * y_step), rule)
        for left, top in corners
    ]


def noise(shape: tuple[int, ...]) -> np.ndarray:
    """Pictures to try a model on; the same ones every time."""
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def unless_unreadable(load: Callable[..., Any], source: Source, *arguments: Any) -> Any:
    """What `load` gives, or the `UnreadablePicture` that it raises, so that a job can go on."""
    try:
        return load(source, *arguments)
    except UnreadablePicture as error:
        return error
