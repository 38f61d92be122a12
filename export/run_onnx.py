"""python run_onnx.py model.onnx PICTURE...     Needs onnxruntime, NumPy, Pillow and common.py."""

import json
import os
from pathlib import Path

from common import Model, main


def load(path: Path) -> Model:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # which it reads as it is imported
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    card = json.loads(session.get_modelmeta().custom_metadata_map["keras_resnet"])
    return card, session.get_inputs()[0].shape, lambda images: session.run(None, {"image": images})


if __name__ == "__main__":
    main(load)
