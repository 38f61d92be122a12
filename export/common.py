"""What the runners share: the resize rule and the command line. Copy this file along with a runner."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

CARD_FILE = "keras_resnet.json"
# A list, because Pillow also opens PostScript, which is a program.
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "PPM", "JPEG2000")

# The card (labels and resize rule), and a function from one picture to its probabilities.
Model = tuple[dict[str, Any], Callable[[np.ndarray], np.ndarray]]


def read_picture(path: str | Path, rule: dict[str, Any]) -> np.ndarray:
    """Scale the picture to cover `size / crop`, and cut out the central `size`, as RGB 0-255."""
    height, width = rule["size"]
    cover = int(width / rule["crop"]), int(height / rule["crop"])
    with Image.open(path, formats=FORMATS) as file:
        file.draft(None, (2 * max(cover),) * 2)  # a large JPEG decodes much faster at a reduced scale
        picture = _rgb(ImageOps.exif_transpose(file))
    if picture.width * cover[1] <= picture.height * cover[0]:
        scaled = cover[0], cover[0] * picture.height // picture.width
    else:
        scaled = cover[1] * picture.width // picture.height, cover[1]
    left, top = round((scaled[0] - width) / 2), round((scaled[1] - height) / 2)
    box = np.array([[left, top], [left + width, top + height]]) * np.divide(picture.size, scaled)
    resampling = Image.Resampling[rule["interpolation"].upper()]
    return np.asarray(picture.resize((width, height), resampling, tuple(box.clip(0, picture.size).flat)))


def _rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def main(load: Callable[[Path], Model]) -> None:
    parser = argparse.ArgumentParser(description="Label pictures, printing one JSON object for each.")
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", nargs="+")
    parser.add_argument("--top", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.top < 1:
        parser.error("--top must be 1 or more")
    try:
        card, run = load(arguments.model)
    except Exception as error:  # each runtime has errors of its own
        reason = " ".join(str(error).split())
        sys.exit(
            f"cannot open {str(arguments.model)!r} ({reason}); give a whole model from keras-resnet export"
        )
    failed = False
    for path in arguments.pictures:
        try:
            scores = run(read_picture(path, card["resize"]))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            print(f"cannot read {path!r}: {error}", file=sys.stderr)
            failed = True
            continue
        best = np.argsort(-scores, kind="stable")[: arguments.top].tolist()
        predictions = [
            {"label": card["labels"][i], "index": i, "probability": float(scores[i])} for i in best
        ]
        print(json.dumps({"file": path, "predictions": predictions}))
    sys.exit(failed)
