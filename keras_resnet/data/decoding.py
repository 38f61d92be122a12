"""The one decoder: a picture, however it was saved, becomes upright 8-bit RGB."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, UnidentifiedImageError

from keras_resnet.data.levels import WHITE_IS_ZERO, is_deep, to_eight_bits
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.resize_rule import ResizeRule

Source = StrPath | bytes | Image.Image | np.ndarray

MAX_PIXELS = 500_000_000
# A list, because Pillow also opens PostScript, which is a program.
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000", "TGA")
# Pillow would give a raw file's small preview, or nothing.
RAW_SUFFIXES = {".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"}
_TURNS = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_270"}
_TURNS |= {7: "TRANSVERSE", 8: "ROTATE_90"}
_FULL_SIDES = "full_sides"  # in a picture's `info`
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # from RGB to what a grey model takes
FAINTEST = 224  # a shape that is nowhere darker than this is lost on white


class UnreadablePicture(InputError):
    def __init__(self, source: Source, reason: str) -> None:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else "a picture"
        super().__init__(f"cannot read {name}: {reason}")
        self._name, self.reason = name, reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:  # to come back from a worker process
        return UnreadablePicture, (self._name, self.reason)


def decode(source: Source, min_side: int | None = None, rule: ResizeRule | None = None) -> Image.Image:
    """The picture as a model with this rule sees it. `min_side` is as in `read_upright`."""
    return to_rgb(read_upright(source, min_side), rule or ResizeRule())


def read_upright(source: Source, min_side: int | None = None) -> Image.Image:
    """In its own mode. With `min_side`, a large JPEG comes at a scale that leaves both sides so long."""
    try:
        if isinstance(source, np.ndarray):
            return _from_array(source)
        if isinstance(source, Image.Image):
            return _upright(source)
        if not isinstance(source, bytes) and Path(source).suffix.lower() in RAW_SUFFIXES:
            raise ValueError("it is a camera's raw file; develop it into a JPEG, PNG or TIFF")
        with _opened(source) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                limit = MAX_PIXELS // 10**6
                raise ValueError(f"{picture.width}×{picture.height} is past the limit of {limit} megapixels")
            if min_side:
                picture.info[_FULL_SIDES] = sorted(picture.size)
                picture.draft(None, (min_side, min_side))
            return _upright(picture)
    except UnidentifiedImageError:
        raise UnreadablePicture(source, "it is empty, or not a picture in a known format") from None
    except MemoryError:
        raise
    except Exception as error:  # Each codec has its own way to report damage.
        raise UnreadablePicture(source, getattr(error, "strerror", None) or str(error).strip()) from error


def full_size(picture: Image.Image) -> tuple[int, int]:
    """The upright width and height of a picture that `read_upright` may have reduced."""
    short, long = picture.info.get(_FULL_SIDES) or sorted(picture.size)
    return (short, long) if picture.width < picture.height else (long, short)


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
            io.BytesIO(source) if isinstance(source, bytes) else Path(source).expanduser().open("rb") as file,
            Image.open(file, formats=FORMATS) as picture,
        ):
            yield picture
    finally:
        with _limit_lock:
            Image.MAX_IMAGE_PIXELS = _displaced_limits.pop()


def _upright(picture: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` writes the other tags back, and fails where one has the wrong type."""
    picture.load()
    if is_deep(picture) and getattr(picture, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
        picture.info[WHITE_IS_ZERO] = 2 ** picture.tag_v2[ExifTags.Base.BitsPerSample][0] - 1  # type: ignore[attr-defined]
    turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return picture.transpose(Image.Transpose[turn]) if turn else picture


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"an array must be height × width × 1, 3 or 4 channels, not {array.shape}")
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    if array.dtype == bool:
        return Image.fromarray(array.astype(np.uint8) * 255)
    if array.ndim == 2 and array.dtype.kind in "iu" and (array.itemsize == 2 or array.max() > 255):
        return Image.fromarray(array.astype(np.int32))  # as a thermal camera or a scanner gives it
    array = array.astype(np.float32)
    colours = array[..., :3] if array.ndim == 3 else array
    # Resampling overshoots the range here and there. Normalising leaves much of a picture outside it.
    outside = np.abs(colours - colours.clip(0, 255))
    if not (outside.max() <= 80 and outside.sum() <= 0.25 * np.abs(colours).sum()):
        raise ValueError("an array must hold RGB values from 0 to 255, not normalised ones")
    if 0 < colours.max() < 3:
        raise ValueError("its values run from 0 to about 1; multiply them by 255")
    if array.shape[2:] == (4,) and array[..., 3].max() < 3:
        array[..., 3] *= 255
    return Image.fromarray(np.rint(array.clip(0, 255)).astype(np.uint8))


def to_rgb(picture: Image.Image, rule: ResizeRule) -> Image.Image:
    if is_deep(picture):
        picture = to_eight_bits(picture, rule)
    if picture.has_transparency_data:  # Hidden pixels hold anything; show what a viewer shows.
        layer = picture.convert("RGBA")
        picture = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")
        if rule.decoding > 1 and np.min(picture.getextrema()) >= FAINTEST and layer.getbbox():
            picture = Image.alpha_composite(Image.new("RGBA", layer.size, "black"), layer)
    return picture if picture.mode == "RGB" else picture.convert("RGB")
