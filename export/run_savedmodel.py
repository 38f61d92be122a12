"""python run_savedmodel.py savedmodel PICTURE...     Needs tensorflow, NumPy, Pillow and common.py."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from common import CARD_FILE, Model, main


def load(path: Path) -> Model:
    card = json.loads((path / "assets.extra" / CARD_FILE).read_bytes())
    model = tf.saved_model.load(path)

    def run(picture: np.ndarray) -> np.ndarray:
        serve = model.signatures["serving_default"]
        images = np.stack([picture] * (serve.structured_input_signature[1]["image"].shape[0] or 1))
        return serve(image=images.astype(np.float32))["probabilities"].numpy()[0]

    return card, run


if __name__ == "__main__":
    main(load)
