"""The one decoder: a picture, however it was saved, becomes upright 8-bit RGB."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pi_heif import register_heif_opener
from PIL import Image, ImageOps, UnidentifiedImageError

from keras_resnet.errors import InputError
from keras_resnet.files import StrPath

Source = StrPath | bytes | Image.Image | np.ndarray

MAX_PIXELS = 500_000_000
# A list, because Pillow also opens PostScript, which is a program.
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")


class UnreadablePicture(InputError):
    def __init__(self, source: Source, reason: str) -> None:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else "a picture"
        super().__init__(f"cannot read {name}: {reason}")
        self.reason = reason


def decode(source: Source, min_side: int | None = None) -> Image.Image:
    """With `min_side`, a large JPEG is decoded at a reduced scale that leaves both sides at least so long."""
    try:
        if isinstance(source, np.ndarray):
            return _rgb(_from_array(source))
        if isinstance(source, Image.Image):
            return _rgb(ImageOps.exif_transpose(source))
        with _opened(source) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                limit = MAX_PIXELS // 10**6
                raise ValueError(f"{picture.width}×{picture.height} is past the limit of {limit} megapixels")
            if min_side:
                picture.draft(None, (min_side, min_side))
            picture.load()
            ImageOps.exif_transpose(picture, in_place=True)
            return _rgb(picture)
    except UnidentifiedImageError:
        raise UnreadablePicture(source, "it is empty, or not a picture in a known format") from None
    except MemoryError:
        raise
    except Exception as error:  # Each codec has its own way to report damage.
        raise UnreadablePicture(source, getattr(error, "strerror", None) or str(error).strip()) from error


def looks_like_picture(path: StrPath) -> bool:
    try:
        with _opened(path):
            return True
    except OSError:
        return False


_limit_lock = threading.Lock()
_displaced_limits: list[int | None] = []


@contextmanager
def _opened(source: StrPath | bytes) -> Iterator[Image.Image]:
    # Pillow's pixel limit is global and refuses 200-megapixel photos, so it is lifted while we read.
    with _limit_lock:
        if "HEIF" not in Image.OPEN:
            register_heif_opener()
        _displaced_limits.append(Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = None
    try:
        with (
            io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file,
            Image.open(file, formats=FORMATS) as picture,
        ):
            yield picture
    finally:
        with _limit_lock:
            Image.MAX_IMAGE_PIXELS = _displaced_limits.pop()


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"an array must be height × width × 1, 3 or 4 channels, not {array.shape}")
    if array.dtype != np.uint8:
        if not (array.min() >= 0 and array.max() <= 255):
            raise ValueError("an array must hold RGB values from 0 to 255, not normalised ones")
        if array.dtype.kind == "f" and 0 < array.max() <= 1:
            raise ValueError("its values run from 0 to 1; multiply them by 255")
        array = np.rint(array).astype(np.uint8)
    return Image.fromarray(array)


def _rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        values = np.asarray(picture)
        if values.min() < 0 or values.max() > 65535:
            raise ValueError("its values do not fit in 16 bits; save it with 8 or 16 bits a channel")
        picture = Image.fromarray((values >> 8).astype(np.uint8))
    elif picture.mode == "F":
        raise ValueError("floating-point pixels have no set range; save it with 8 or 16 bits a channel")
    if picture.has_transparency_data:  # Hidden pixels hold anything; show what a viewer shows.
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
