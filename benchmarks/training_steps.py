"""Time training steps beside PyTorch, which needs torch and timm in PYTHON.

KERAS_BACKEND=jax python benchmarks/training_steps.py [--peers PYTHON] [--model resnet50] [--batch 256]
"""

import argparse
import sys

from harness import WORKERS, Contestant, race

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--peers", metavar="PYTHON", default=sys.executable)
parser.add_argument("--model", default="resnet50")
parser.add_argument("--batch", type=int, default=256)
parser.add_argument("--steps", type=int, default=25, help="in each round")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()

script = WORKERS / "train_steps.py"
work = options.model, options.batch, 32 if options.model == "resnet20" else 224, options.steps
sharing = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}  # of one GPU
contestants = [
    Contestant("keras_resnet", [sys.executable, script, "ours", *work], sharing),
    Contestant("PyTorch, channels_last", [options.peers, script, "torch", *work]),
]
race(f"One training step of {options.model} at batch {options.batch}", contestants, options.rounds)
