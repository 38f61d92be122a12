"""An epoch of shuffled, cropped and mirrored batches from PyTorch's loader: WHO FOLDER SIZE."""

import os
import sys

import torch
from PIL import Image
from protocol import serve
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

BATCH = 32
who, folder, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
vary = v2.Compose([v2.RandomResizedCrop(size, (0.25, 1)), v2.RandomHorizontalFlip()])


def decode(file):
    """At the smallest scale that a JPEG offers, and with the channels last, where resizing is fastest."""
    with Image.open(file) as picture:
        picture.draft("RGB", (size, size))
        return v2.functional.pil_to_tensor(picture.convert("RGB"))


pictures = ImageFolder(folder, vary, loader=decode)
if who == "cached":
    side = round(1.3 * size)
    kept = {file: decode(file) for file, _ in pictures.samples}
    kept = {file: v2.functional.resize(one, min(side, *one.shape[1:])) for file, one in kept.items()}
    pictures.loader = kept.get
workers = int(os.environ["OMP_NUM_THREADS"])
loader = torch.utils.data.DataLoader(
    pictures, BATCH, shuffle=True, drop_last=True, num_workers=workers, persistent_workers=True
)
serve(lambda: sum(1 for _ in loader), len(loader) * BATCH)
