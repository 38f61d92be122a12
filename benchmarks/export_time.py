"""Time our checked ONNX export of ResNet-50 against Keras's own unchecked one, in one run.

python benchmarks/export_time.py [ROUNDS]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import keras

import keras_resnet
import keras_resnet.export.pipeline  # imported here, with tf2onnx, so that neither side pays for it


def main(rounds: int = 3) -> None:
    ours, stock = keras_resnet.ResNet50(weights="imagenet"), keras.applications.ResNet50(weights=None)
    for model in (ours, stock):
        model(keras.ops.zeros((1, 224, 224, 3)))  # Keras exports only a model that has been called
    jobs = {
        "keras_resnet, with its check": lambda path: keras_resnet.export.to_onnx(ours, path),
        "Keras, the same model": lambda path: ours.export(path, format="onnx", verbose=False),
        "Keras, keras.applications": lambda path: stock.export(path, format="onnx", verbose=False),
    }
    seconds = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(rounds):
            for name, job in jobs.items():
                start = time.perf_counter()
                job(str(Path(folder, "model.onnx")))
                seconds[name].append(time.perf_counter() - start)
    own = statistics.median(next(iter(seconds.values())))
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"{name:<30} {median:5.1f} s ({min(times):.1f} to {max(times):.1f}); ratio {own / median:.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
