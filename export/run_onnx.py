"""python run_onnx.py model.onnx PICTURE...     Needs onnxruntime, NumPy, Pillow and common.py."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from common import Model, main


def load(path: Path) -> Model:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    card = json.loads(session.get_modelmeta().custom_metadata_map["keras_resnet"])
    batch = session.get_inputs()[0].shape[0]

    def run(picture: np.ndarray) -> np.ndarray:
        images = np.stack([picture] * (batch if isinstance(batch, int) else 1))
        return session.run(["probabilities"], {"image": images.astype(np.float32)})[0][0]

    return card, run


if __name__ == "__main__":
    main(load)
