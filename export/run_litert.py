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
    (image,), outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def read(output: dict) -> np.ndarray:
        values, (scale, zero) = interpreter.get_tensor(output["index"]), output["quantization"]
        return (values.astype(np.float32) - zero) * scale if scale else values

    def run(images: np.ndarray) -> list[np.ndarray]:
        zero = image["quantization"][1]  # -128 for a microcontroller's file, and otherwise 0
        interpreter.set_tensor(image["index"], (images + zero).astype(image["dtype"]))
        interpreter.invoke()
        return list(map(read, outputs))

    return card, image["shape"].tolist(), run


if __name__ == "__main__":
    main(load)
