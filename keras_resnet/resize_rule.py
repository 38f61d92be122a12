"""How a picture becomes a model's input. It is apart from the card so that listing models loads no NumPy."""

from dataclasses import dataclass
from typing import Literal

from keras_resnet.errors import InputError, check_choice, check_number, positive

Interpolation = Literal["bilinear", "bicubic"]


@dataclass(frozen=True)
class ResizeRule:
    """Scale a picture to cover `size / crop`, keeping its shape, then cut out the central `size`."""

    size: tuple[int, int] = (224, 224)  # height, width
    crop: float = 0.875
    interpolation: Interpolation = "bilinear"
    stretch: bool = False  # give up the shape, so that with a crop of 1 the whole picture is seen
    levels: tuple[float, float] | None = None  # black and white in deep grey; by default each picture's own
    decoding: int = 2  # 1 is how version 1 models saw deep grey and transparent pictures

    def __post_init__(self) -> None:
        if not hasattr(self.size, "__len__") or len(self.size) != 2:
            raise InputError(f"size={self.size!r} must be (height, width)")
        object.__setattr__(self, "size", tuple(positive("size", side) for side in self.size))
        check_number("crop", self.crop, 0.1, 1)
        check_choice("interpolation", self.interpolation, ("bilinear", "bicubic"))
        if self.levels is not None:
            object.__setattr__(self, "levels", tuple(map(float, self.levels)))
            check_number("the white level", self.levels[1], self.levels[0], ends="()")
