"""PyTorch's loader at its quickest on a CPU: uint8 throughout, and a worker for each core."""

import os

import torch
from PIL import Image
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2


def loader(folder, size, batch, steps, smallest_crop, cached=False):
    """So many shuffled, cropped and mirrored batches."""

    def decode(file):
        """At the smallest scale that a JPEG offers, and with the channels last, where resizing is fastest."""
        with Image.open(file) as picture:
            picture.draft("RGB", (size, size))
            return v2.functional.pil_to_tensor(picture if picture.mode == "RGB" else picture.convert("RGB"))

    vary = v2.Compose([v2.RandomResizedCrop(size, (smallest_crop, 1)), v2.RandomHorizontalFlip()])
    pictures = ImageFolder(folder, vary, loader=decode)
    if cached:
        side = round(1.3 * size)
        kept = {file: decode(file) for file, _ in pictures.samples}
        kept = {file: v2.functional.resize(one, min(side, *one.shape[1:])) for file, one in kept.items()}
        pictures.loader = kept.get
    return torch.utils.data.DataLoader(
        pictures,
        batch,
        sampler=torch.utils.data.RandomSampler(pictures, num_samples=steps * batch),
        num_workers=int(os.environ["OMP_NUM_THREADS"]),
        persistent_workers=True,
        pin_memory=torch.cuda.is_initialized(),
    )
