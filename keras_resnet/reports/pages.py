"""What the pages share. Each is one HTML file that needs no other."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from keras_resnet.errors import InputError


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("keras_resnet", "reports")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(template).render(**values)


def picture_url(image: np.ndarray, side: int = 256) -> str:
    picture, encoded = Image.fromarray(image), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(encoded, "JPEG", quality=85)
    return data_url("image/jpeg", encoded)


def data_url(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"


def check_place(page: Path, command: str) -> None:
    """Only a page that the same command wrote may be replaced."""
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise InputError(f"{page} must be a file whose name ends in .html")
    if page.exists():
        with page.open("rb") as file:
            if generator(command).encode() not in file.read(500):
                raise InputError(
                    f"{page} is not from an earlier {command}, and would be lost; choose another name"
                )


def generator(command: str) -> str:
    return f"keras-resnet {command}"
