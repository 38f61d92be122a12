"""Augmentation, one picture at a time. Each is a pure function of the picture and of numbers drawn for it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_resnet.data.decoding import Source, decode
from keras_resnet.data.images import Box, cut, load_image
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
    # What `vary` shows of the model's usual view, in shares of its sides, if the draws alone decide that.
    window: Callable[[list[float]], Box] | None = None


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


def _nudge(draws: list[float]) -> Box:
    """Move each edge a little, mostly outwards, so that a small mark at the edge is still there."""
    left, top, right, bottom = ((MOST_CUT + MOST_ADDED) * draw - MOST_CUT for draw in draws[:4])
    return -left, -top, 1 + right, 1 + bottom


def _nudged(image: np.ndarray, rule: ResizeRule, draws: list[float]) -> np.ndarray:
    height, width = image.shape[:2]
    rows, columns = math.ceil(MOST_ADDED * height), math.ceil(MOST_ADDED * width)
    left, top, right, bottom = _nudge(draws)
    padded = np.pad(image.view("V3"), ((rows, rows), (columns, columns), (0, 0)), "edge").view(np.uint8)
    box = columns + left * width, rows + top * height, columns + right * width, rows + bottom * height
    return cut(Image.fromarray(padded), box, rule)


def _zoom(draws: list[float]) -> Box:
    share, skew = SMALLEST_ZOOM + (1 - SMALLEST_ZOOM) * draws[2], math.exp(0.2 * draws[3] - 0.1)
    height, width = min(share / skew, 1), min(share * skew, 1)
    top, left = draws[0] * (1 - height), draws[1] * (1 - width)
    return left, top, left + width, top + height


def _zoomed(image: np.ndarray, rule: ResizeRule, draws: list[float]) -> np.ndarray:
    (height, width), (left, top, right, bottom) = image.shape[:2], _zoom(draws)
    return cut(Image.fromarray(image), (left * width, top * height, right * width, bottom * height), rule)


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
    "none": Augmentation(
        load_image, lambda image, rule, draws: resized(image, rule), lambda draws: (0, 0, 1, 1)
    ),
    "whole": Augmentation(_enlarged, _nudged, _nudge),
    "zoom": Augmentation(_enlarged, _zoomed, _zoom),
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
            image = self._turned(image, turn) if self.turns > 1 else image
            images[place] = relit(image, self.lighting, light) if self.lighting else image
        self._mirror(images.view("V3"), draws)  # whole pixels move faster than bytes
        return images

    def of_maps(
        self, maps: np.ndarray, draws: np.ndarray, looks: np.ndarray, cells: tuple[int, int]
    ) -> np.ndarray:
        """Maps of the pictures, cut, turned and mirrored as the pictures are, in so many `cells`."""
        window = AUGMENTATIONS[self.augment].window
        assert window
        left, top, right, bottom = np.transpose(list(map(window, draws.tolist())))
        rows, columns = (
            _overlaps(top, bottom, maps.shape[1], cells[0]),
            _overlaps(left, right, maps.shape[2], cells[1]),
        )
        cuts = columns[:, None] @ (rows @ np.float32(maps).reshape(*maps.shape[:2], -1)).reshape(
            len(maps), cells[0], *maps.shape[2:]
        )
        cuts = np.stack([self._turned(one, turn) for one, turn in zip(cuts, looks[:, 0], strict=True)])
        self._mirror(cuts, draws)
        return cuts

    def _turned(self, image: np.ndarray, draw: float) -> np.ndarray:
        """In one of `turns` evenly spaced orientations. Only a square view has quarter turns."""
        turns = self.turns if self.size[0] == self.size[1] else min(self.turns, 2)
        return np.rot90(image, int(draw * turns) * 4 // turns)

    def _mirror(self, images: np.ndarray, draws: np.ndarray) -> None:
        mirrored = self.flip & (draws[:, -1] < 0.5)
        images[mirrored] = images[mirrored, :, ::-1]

    def of_files(self, files: Iterable[Source], draws: np.ndarray, looks: np.ndarray) -> np.ndarray:
        return self.of((AUGMENTATIONS[self.augment].prepare(file, self.rule) for file in files), draws, looks)


def _overlaps(starts: np.ndarray, stops: np.ndarray, length: int, count: int) -> np.ndarray:
    """For each window, how much of each of its `count` parts lies in each of `length` cells."""
    edges = np.linspace(starts, stops, count + 1, axis=1)[..., None]
    bounds = np.r_[-np.inf, np.arange(1, length) / length, np.inf]  # the outer cells go on past the picture
    overlaps = (np.minimum(edges[:, 1:], bounds[1:]) - np.maximum(edges[:, :-1], bounds[:-1])).clip(0)
    return (overlaps / overlaps.sum(-1, keepdims=True)).astype(np.float32)
