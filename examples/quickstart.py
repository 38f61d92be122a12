"""Train, export and predict: python examples/quickstart.py [FOLDER]

FOLDER holds a folder of pictures for each class. Without it, scikit-learn's digits are used.
"""

import json
import subprocess
import sys
import tempfile
from hashlib import sha256
from pathlib import Path
from shlex import join

from PIL import Image

from keras_resnet import InputError, open_dataset


def write_digits(folder):
    from sklearn.datasets import load_digits

    digits = load_digits()
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "digits")
        for number, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
            (draft / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray((pixels * 255 / 16).astype("uint8")).save(draft / str(label) / f"{number}.png")
        draft.rename(folder)  # an interruption never leaves half a data set


def step(*arguments):
    arguments = list(map(str, arguments))
    print(f"\n$ keras-resnet {join(arguments)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", "keras_resnet", *arguments]):
        sys.exit(status)


def main(folder=None):
    data = Path(folder or "runs/digits-photos").expanduser().resolve()
    if not folder and not data.exists():
        write_digits(data)
    splits = open_dataset(data).splits.values()
    # A run is never overwritten, so other pictures need another name.
    listing = [(source, Path(source).lstat().st_size) for split in splits for source in split.sources]
    name = f"{data.name}-{sha256(ascii(listing).encode()).hexdigest()[:6]}" if folder else "digits"
    run, dist = Path("runs", name), Path("dist", name)
    step("train", data, "--out", run)
    step("export", run, "--out", dist, "--int8", data)
    parts = json.loads((run / "split.json").read_bytes())
    scored = parts.get("test") or parts.get("val") or parts["train"]
    step("predict", dist / "model.int8.onnx", data / scored[0])
    print(f"\nThe model and its report are in {run}, and the exported files in {dist}.")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except InputError as error:
        sys.exit(f"Error: {error}")
