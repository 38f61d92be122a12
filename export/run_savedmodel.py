"""python run_savedmodel.py savedmodel PICTURE...     Needs tensorflow, NumPy, Pillow and common.py."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from common import CARD_FILE, Model, main


def load(path: Path) -> Model:
    card = json.loads((path / "assets.extra" / CARD_FILE).read_bytes())
    model = tf.saved_model.load(path)
    name = "with_unknown" if "with_unknown" in model.signatures else "serving_default"

    def run(images: np.ndarray) -> list[np.ndarray]:
        outputs = model.signatures[name](image=images)
        return [outputs[key].numpy() for key in sorted(outputs, key=lambda key: key == "unknown")]

    return card, model.signatures[name].structured_input_signature[1]["image"].shape.as_list(), run


if __name__ == "__main__":
    main(load)
