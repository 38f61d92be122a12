"""Augmentation, one picture at a time. Each is a pure function of the picture and of numbers drawn for it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_resnet.data.decoding import Source, decode
from keras_resnet.data.images import cut, load_image
from keras_resnet.resize_rule import ResizeRule

DRAWS = 8  # uniform numbers for each picture; the last decides the flip
MOST_CUT, MOST_ADDED = 0.02, 0.07  # at each edge of a whole picture, as shares of its side
SMALLEST_ZOOM = 0.6
PADDING = 4

# The principal components of ImageNet's colours, one a column, and their spreads on a 0-255 scale.
_COLOUR_AXES = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
_COLOUR_SPREADS = np.array([0.2175, 0.0188, 0.0045]) * 255


class Augmentation(NamedTuple):
    prepare: Callable[[Source, ResizeRule], np.ndarray]  # the part without chance, which can be cached
    vary: Callable[[np.ndarray, ResizeRule, list[float]], np.ndarray]


def _padded(source: Source, rule: ResizeRule) -> np.ndarray:
    # The paper pads with zeros after taking off the mean, and our models take it off later.
    image = load_image(source, rule)
    padded = np.empty((rule.size[0] + 2 * PADDING, rule.size[1] + 2 * PADDING, 3), np.uint8)
    padded[:] = image.mean((0, 1)).round()
    padded[PADDING:-PADDING, PADDING:-PADDING] = image
    return padded


def _shifted(image: np.ndarray, rule: ResizeRule, draws: list[float]) -> np.ndarray:
    top, left = int(draws[0] * (2 * PADDING + 1)), int(draws[1] * (2 * PADDING + 1))
    height, width = (side - 2 * PADDING for side in image.shape[:2])
    return resized(image[top : top + height, left : left + width], rule)


def _enlarged(source: Source, rule: ResizeRule, times: float = 1.15) -> np.ndarray:
    """What the model sees, with pixels to spare for resampling it again."""
    return load_image(source, replace(rule, size=(round(rule.size[0] * times), round(rule.size[1] * times))))


def _nudged(image: np.ndarray, rule: ResizeRule, draws: list[float]) -> np.ndarray:
    """Move each edge a little, mostly outwards, so that a small mark at the edge is still there."""
    height, width = image.shape[:2]
    rows, columns = math.ceil(MOST_ADDED * height), math.ceil(MOST_ADDED * width)
    left, top, right, bottom = ((MOST_CUT + MOST_ADDED) * draw - MOST_CUT for draw in draws[:4])
    padded = np.pad(image.view("V3"), ((rows, rows), (columns, columns), (0, 0)), "edge").view(np.uint8)
    box = (
        columns - left * width,
        rows - top * height,
        columns + (1 + right) * width,
        rows + (1 + bottom) * height,
    )
    return cut(Image.fromarray(padded), box, rule)


def _zoomed(image: np.ndarray, rule: ResizeRule, draws: list[float]) -> np.ndarray:
    share, skew = SMALLEST_ZOOM + (1 - SMALLEST_ZOOM) * draws[2], math.exp(0.2 * draws[3] - 0.1)
    height, width = image.shape[0] * min(share / skew, 1), image.shape[1] * min(share * skew, 1)
    top, left = draws[0] * (image.shape[0] - height), draws[1] * (image.shape[1] - width)
    return cut(Image.fromarray(image), (left, top, left + width, top + height), rule)


def turned(image: np.ndarray, turns: int, draw: float) -> np.ndarray:
    """In one of `turns` evenly spaced orientations. Only a square has quarter turns."""
    turns = turns if image.shape[0] == image.shape[1] else min(turns, 2)
    return np.rot90(image, int(draw * turns) * 4 // turns)


def relit(image: np.ndarray, strength: float, draws: list[float]) -> np.ndarray:
    """With its brightness and its contrast each changed by up to about this share."""
    brightness, contrast = (math.exp(strength * (2 * draw - 1)) for draw in draws)
    mean = image[::4, ::4].mean()
    return (
        np.rint(((np.arange(256) - mean) * contrast + mean) * brightness).clip(0, 255).astype(np.uint8)[image]
    )


def _reduced(times: float) -> Callable[[Source, ResizeRule], np.ndarray]:
    """Keep the whole picture, with a short side of no more than so many times the model's."""

    def prepare(source: Source, rule: ResizeRule) -> np.ndarray:
        if rule.stretch:
            return _enlarged(source, rule, times)
        side = math.ceil(times * max(rule.size))
        picture = decode(source, side, rule)
        scale = side / min(picture.size)
        if scale > 0.8:
            return np.asarray(picture)
        size = round(picture.height * scale), round(picture.width * scale)
        return cut(picture, (0, 0, *picture.size), ResizeRule(size, 1, rule.interpolation))

    return prepare


def _window(
    image: np.ndarray, rule: ResizeRule, height: float, width: float, draws: list[float]
) -> np.ndarray:
    width *= rule.size[1] / rule.size[0] if rule.stretch else 1
    height, width = min(height, image.shape[0]), min(width, image.shape[1])
    top, left = draws[0] * (image.shape[0] - height), draws[1] * (image.shape[1] - width)
    # A random crop is blurred at random anyway, and bilinear takes half the time of bicubic.
    return cut(Image.fromarray(image), (left, top, left + width, top + height), ResizeRule(rule.size))


def _resized_crop(smallest: float) -> Callable[[np.ndarray, ResizeRule, list[float]], np.ndarray]:
    def vary(image: np.ndarray, rule: ResizeRule, draws: list[float]) -> np.ndarray:
        area = min(image.shape[:2]) ** 2 * (smallest + (1 - smallest) * draws[2])
        aspect = (4 / 3) ** (2 * draws[3] - 1)
        return _window(image, rule, math.sqrt(area / aspect), math.sqrt(area * aspect), draws)

    return vary


def _scale_jitter(image: np.ndarray, rule: ResizeRule, draws: list[float]) -> np.ndarray:
    side = min(image.shape[:2]) * 224 / (256 + (480 - 256) * draws[2])
    strengths = [NormalDist(0, 0.1).inv_cdf(max(draw, 1e-12)) for draw in draws[3:6]]
    tint = np.rint(_COLOUR_AXES @ (_COLOUR_SPREADS * strengths)).astype(np.int16)
    return np.clip(_window(image, rule, side, side, draws) + tint, 0, 255).astype(np.uint8)


AUGMENTATIONS = {
    "none": Augmentation(load_image, lambda image, rule, draws: resized(image, rule)),
    "whole": Augmentation(_enlarged, _nudged),
    "zoom": Augmentation(_enlarged, _zoomed),
    "pad_crop": Augmentation(_padded, _shifted),
    "gentle_crop": Augmentation(_reduced(1.3), _resized_crop(0.25)),
    "resized_crop": Augmentation(_reduced(2), _resized_crop(0.08)),
    "scale_jitter": Augmentation(_reduced(480 / 224), _scale_jitter),
}


def resized(image: np.ndarray, rule: ResizeRule) -> np.ndarray:
    if image.shape[:2] == rule.size:
        return image
    return cut(Image.fromarray(image), (0, 0, image.shape[1], image.shape[0]), rule)


class Views(NamedTuple):
    """How a batch is varied. It holds no pictures, so it is quick to send to another process."""

    augment: str
    rule: ResizeRule
    size: tuple[int, int]
    flip: bool
    turns: int
    lighting: float

    def of(self, prepared: Iterable[np.ndarray], draws: np.ndarray, looks: np.ndarray) -> np.ndarray:
        """Each picture has a row of `draws`, and one of `looks` for its turn and its lighting."""
        vary, rule = AUGMENTATIONS[self.augment].vary, replace(self.rule, size=self.size)
        images = np.empty((len(draws), *self.size, 3), np.uint8)
        for place, (picture, drawn, (turn, *light)) in enumerate(
            zip(prepared, draws.tolist(), looks.tolist(), strict=True)
        ):
            image = vary(picture, rule, drawn)
            image = turned(image, self.turns, turn) if self.turns > 1 else image
            images[place] = relit(image, self.lighting, light) if self.lighting else image
        if self.flip:
            pixels, mirrored = images.view("V3"), draws[:, -1] < 0.5  # whole pixels move faster than bytes
            pixels[mirrored] = pixels[mirrored, :, ::-1]
        return images

    def of_files(self, files: Iterable[Source], draws: np.ndarray, looks: np.ndarray) -> np.ndarray:
        return self.of((AUGMENTATIONS[self.augment].prepare(file, self.rule) for file in files), draws, looks)
