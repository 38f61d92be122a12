"""python run_savedmodel.py savedmodel PICTURE...     Needs tensorflow, NumPy, Pillow and common.py."""

import json
from pathlib import Path

import tensorflow as tf
from common import CARD_FILE, Model, main


def load(path: Path) -> Model:
    card = json.loads((path / "assets.extra" / CARD_FILE).read_bytes())
    model = tf.saved_model.load(path)
    shape = model.signatures["serving_default"].structured_input_signature[1]["image"].shape.as_list()
    return (
        card,
        shape,
        lambda images: next(iter(model.signatures["serving_default"](image=images).values())).numpy(),
    )


if __name__ == "__main__":
    main(load)
