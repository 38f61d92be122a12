"""What the pages share. Each is one HTML file that needs no other."""

import base64
import io
from typing import Any

import jinja2
import numpy as np
from PIL import Image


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
