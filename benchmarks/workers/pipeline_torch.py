"""Shuffled, cropped and mirrored batches from PyTorch's loader: WHO FOLDER SIZE STEPS."""

import sys

from protocol import serve
from torch_loader import loader

BATCH = 32
who, folder, size, steps = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
batches = loader(folder, size, BATCH, steps, 0.25, who == "cached")
serve(lambda: sum(1 for _ in batches), steps * BATCH)
