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
    (image,), (probabilities,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run(picture: np.ndarray) -> np.ndarray:
        # An int8 file takes the same 0-255 values as a float one, as uint8.
        interpreter.set_tensor(
            image["index"], np.broadcast_to(picture, image["shape"]).astype(image["dtype"])
        )
        interpreter.invoke()
        scores = interpreter.get_tensor(probabilities["index"])[0].astype(np.float32)
        scale, zero = probabilities["quantization"]
        return (scores - zero) * scale if scale else scores

    return card, run


if __name__ == "__main__":
    main(load)
