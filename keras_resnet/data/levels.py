"""Deep grey pictures, as X-rays, microscopes and thermal cameras save them: their black and white."""

import numpy as np
from PIL import Image

from keras_resnet.resize_rule import ResizeRule

WHITE_IS_ZERO = "white_is_zero"  # in a picture's `info`: the value that is black
STRAY = 1e-4  # the share of pixels at each end that may be dead or hot
USUAL_WHITES = (2**8, 2**10, 2**12, 2**14, 2**16)

Levels = tuple[float, float]


def is_deep(picture: Image.Image) -> bool:
    return picture.mode.startswith(("I", "F"))


def extent(picture: Image.Image) -> Levels:
    """The darkest and the brightest value, but for stray pixels."""
    values = _values(picture)
    if not (values := values[np.isfinite(values)]).size:
        return 0, 0
    low, high = np.quantile(values, [STRAY, 1 - STRAY], method="nearest").tolist()
    return (low, high) if low < high else (float(values.min()), float(values.max()))


def levels_for(low: float, high: float) -> Levels:
    """A usual range if these values fill half of it, so that they match an 8-bit copy; else their own."""
    white = next((white for white in (1, *USUAL_WHITES) if high <= white), 0)
    if low >= 0 and white and (high - low >= white / 2 or high == low):
        return 0, white
    return low, high if high > low else low + 1


def levels_of(extents: np.ndarray) -> Levels | None:
    """For pictures with these extents, which are NaN unless a picture is deep."""
    return None if np.isnan(extents).all() else levels_for(np.nanmin(extents), np.nanmax(extents))


def to_eight_bits(picture: Image.Image, rule: ResizeRule) -> Image.Image:
    if rule.decoding == 1 and picture.mode != "F":
        values, (black, white) = np.asarray(picture, np.float64), (0.0, 2.0**16)
    else:
        values, (black, white) = _values(picture), rule.levels or levels_for(*extent(picture))
    return Image.fromarray(
        np.nan_to_num((values - black) * (256 / (white - black))).clip(0, 255).astype(np.uint8)
    )


def _values(picture: Image.Image) -> np.ndarray:
    values = np.asarray(picture, np.float32)
    if WHITE_IS_ZERO not in picture.info:
        return values
    return -values if picture.mode == "F" else picture.info[WHITE_IS_ZERO] - values
