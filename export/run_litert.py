"""python run_litert.py model.tflite PICTURE...     Needs ai-edge-litert, NumPy, Pillow and common.py."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from common import CARD_FILE, Model, main


def load(path: Path) -> Model:
    with zipfile.ZipFile(path) as attached:
        card = json.loads(attached.read(CARD_FILE))
    interpreter = Interpreter(str(path), num_threads=min(os.cpu_count() or 1, 4))
    interpreter.allocate_tensors()
    (image,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run(images: np.ndarray) -> np.ndarray:
        interpreter.set_tensor(image["index"], images.astype(image["dtype"]))  # int8 files take 0-255 too
        interpreter.invoke()
        values, (scale, zero) = (
            interpreter.get_tensor(output["index"]).astype(np.float32),
            output["quantization"],
        )
        return (values - zero) * scale if scale else values

    return card, image["shape"].tolist(), run


if __name__ == "__main__":
    main(load)
