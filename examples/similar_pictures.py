"""Find the pictures in a folder that are most like one picture.

python examples/similar_pictures.py photos/ cat.jpg [--model resnet18] [--count 5]
"""

import argparse
from pathlib import Path

from sklearn.neighbors import NearestNeighbors

import keras_resnet

parser = argparse.ArgumentParser(description="List the pictures that are most like a given one.")
parser.add_argument("folder", type=Path)
parser.add_argument("picture")
parser.add_argument("--model", default="resnet18", help="a name, a run, or a file from export --embedding")
parser.add_argument("--count", type=int, default=5)
options = parser.parse_args()

files = sorted(path for path in options.folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
query, *vectors = keras_resnet.embed(options.model, [options.picture, *files])

index = NearestNeighbors(n_neighbors=min(options.count, len(files)), metric="cosine").fit(vectors)
(distances,), (nearest,) = index.kneighbors([query])
for distance, row in zip(distances, nearest, strict=True):
    print(f"{1 - distance:.3f}  {files[row]}")
