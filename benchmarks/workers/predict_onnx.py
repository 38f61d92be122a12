"""Label a picture or a folder with ONNX Runtime and Pillow alone, as an expert would: FILE PATH."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

SIDE = 224


def load(file):
    with Image.open(file) as picture:
        picture.draft("RGB", (SIDE, SIDE))
        upright = ImageOps.exif_transpose(picture).convert("RGB")
    return np.asarray(ImageOps.fit(upright, (SIDE, SIDE)), np.float32)[None]


path, session = Path(sys.argv[2]), onnxruntime.InferenceSession(sys.argv[1])
for image in ThreadPoolExecutor(2).map(load, sorted(path.rglob("*.*")) if path.is_dir() else [path]):
    print(np.argsort(-session.run(None, {"image": image})[0][0])[:5])
