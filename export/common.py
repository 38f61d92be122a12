"""What the runners share: the resize rule and the command line. Copy this file along with a runner."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

CARD_FILE = "keras_resnet.json"
# A list, because Pillow also opens PostScript, which is a program.
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "PPM", "JPEG2000", "TGA")
TURNS = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_270"}
TURNS |= {7: "TRANSVERSE", 8: "ROTATE_90"}
FORMAT_VERSION = 2

# The card, the input's shape, and a function from a batch of pictures to the outputs. A second is `unknown`.
Model = tuple[dict[str, Any], Any, Callable[[np.ndarray], list[np.ndarray]]]


def read_picture(path: str | Path, rule: dict[str, Any]) -> np.ndarray:
    """Scale the picture to cover `size / crop`, and cut out the central `size`, as RGB 0-255."""
    height, width = rule["size"]
    cover = int(width / rule["crop"]), int(height / rule["crop"])
    with Image.open(path, formats=FORMATS) as file:
        file.draft(None, (2 * max(cover),) * 2)  # a large JPEG decodes much faster at a reduced scale
        picture = _rgb(file, rule)
        if turn := TURNS.get(file.getexif().get(0x0112, 1)):
            picture = picture.transpose(Image.Transpose[turn])
    if rule.get("stretch"):
        scaled = cover
    elif picture.width * cover[1] <= picture.height * cover[0]:
        scaled = cover[0], cover[0] * picture.height // picture.width
    else:
        scaled = cover[1] * picture.width // picture.height, cover[1]
    left, top = round((scaled[0] - width) / 2), round((scaled[1] - height) / 2)
    box = np.array([[left, top], [left + width, top + height]]) * np.divide(picture.size, scaled)
    resampling = Image.Resampling[rule["interpolation"].upper()]
    return np.asarray(picture.resize((width, height), resampling, tuple(box.clip(0, picture.size).flat)))


def _rgb(picture: Image.Image, rule: dict[str, Any]) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        picture = _eight_bits(picture, rule)
    layer = picture.convert("RGBA")
    shown = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")
    if rule.get("decoding", 1) > 1 and np.min(shown.getextrema()) >= 224 and layer.getbbox():  # lost on white
        return Image.alpha_composite(Image.new("RGBA", layer.size, "black"), layer).convert("RGB")
    return shown


def _eight_bits(picture: Image.Image, rule: dict[str, Any]) -> Image.Image:
    """Deep grey, between the model's levels or else the picture's own."""
    values, tags = np.asarray(picture, np.float32), getattr(picture, "tag_v2", {})
    if rule.get("decoding", 1) == 1 and picture.mode != "F":
        black, white = 0, 2**16
    else:
        if tags.get(262) == 0:  # white is zero
            values = -values if picture.mode == "F" else 2 ** tags[258][0] - 1 - values
        black, white = rule.get("levels") or _own_levels(values[np.isfinite(values)])
    return Image.fromarray(
        np.nan_to_num((values - black) * (256 / (white - black))).clip(0, 255).astype(np.uint8)
    )


def _own_levels(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [1e-4, 1 - 1e-4], method="nearest").tolist() if values.size else (0, 0)
    if low == high and values.size:
        low, high = float(values.min()), float(values.max())
    white = next((2**bits for bits in (0, 8, 10, 12, 14, 16) if high <= 2**bits), 0)
    if low >= 0 and white and (high - low >= white / 2 or high == low):
        return 0, white
    return low, high if high > low else low + 1


def answer(outputs: np.ndarray, card: dict[str, Any], top: int) -> dict[str, Any]:
    """One picture's outputs, as `keras-resnet predict --json` gives them."""
    task, labels = card.get("task", {"name": "single"}), card["labels"]
    if task["name"] == "embedding":
        return {"embedding": outputs.tolist()}
    if task["name"] not in ("single", "binary", "multilabel"):
        values = dict(zip(labels, outputs.tolist(), strict=True))
        pairs = zip(values.items(), task.get("margins", ()), strict=False)
        intervals = {name: [value - margin, value + margin] for (name, value), margin in pairs}
        return {"values": values} | ({"intervals": intervals} if intervals else {})
    if card.get("logits"):
        total = np.logaddexp.reduce(outputs) if task["name"] == "single" else np.logaddexp(0, outputs)
        outputs = np.exp(outputs - total)
    if task["name"] == "binary":
        outputs = np.concatenate([1 - outputs, outputs])
    order = np.argsort(-outputs, kind="stable").tolist()
    rows = [{"label": labels[i], "index": i, "probability": float(outputs[i])} for i in order]
    if task["name"] == "multilabel":
        present = outputs >= (task["thresholds"] or 0.5)
        rows = [row | {"present": bool(present[row["index"]])} for row in rows]
    return {"predictions": [row for rank, row in enumerate(rows) if rank < top or row.get("present")]}


def main(load: Callable[[Path], Model]) -> None:
    parser = argparse.ArgumentParser(description="Label pictures, printing one JSON object for each.")
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", nargs="+")
    parser.add_argument("--top", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.top < 1:
        parser.error("--top must be 1 or more")
    try:
        card, (batch, *_, channels), run = load(arguments.model)
        if card["format_version"] > FORMAT_VERSION or channels not in (1, 3):
            raise ValueError("it is newer than this runner" if channels in (1, 3) else "it takes no pictures")
    except Exception as error:  # each runtime has errors of its own
        reason = " ".join(str(error).split())
        sys.exit(
            f"cannot open {str(arguments.model)!r} ({reason}); give a whole model from keras-resnet export"
        )
    failed = False
    for path in arguments.pictures:
        try:
            picture = read_picture(path, card["resize"]).astype(np.float32)
        except Exception as error:  # and so has each codec
            print(f"cannot read {path!r}: {error}", file=sys.stderr)
            failed = True
            continue
        picture = picture if channels == 3 else picture @ np.float32([[0.299], [0.587], [0.114]])
        first, *more = run(np.stack([picture] * (batch if isinstance(batch, int) and batch > 0 else 1)))
        unknown = {"unknown": bool(more[0][0, 0] > 0.5)} if more else {}
        print(json.dumps({"file": path, **answer(first[0], card, arguments.top), **unknown}))
    sys.exit(failed)
