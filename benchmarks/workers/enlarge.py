"""Make 12-megapixel JPEGs of a phone's file size from small photos: FOLDER OUT."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from keras_resnet.data.folders import find_pictures
from keras_resnet.files import atomic

COUNT = 64
grain = np.random.default_rng(0).normal(0, 5, (3000, 4000, 1)).astype(np.int16)
with atomic(sys.argv[2]) as out:
    for number, path in enumerate(find_pictures(Path(sys.argv[1]))[:COUNT]):
        pixels = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000))) + grain
        (out / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            out / f"{number % 2}/{number}.jpg", quality=90
        )
