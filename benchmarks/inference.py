"""ResNet-50 inference, ours against stock Keras.

    python benchmarks/inference.py PHOTOS [--only latency|start|folder] [--rounds N] [--work DIR]

PHOTOS is a folder of JPEG or PNG pictures; int8 is calibrated on them. Contenders take turns in each round,
and a ratio is the median of the rounds' ratios, with the lowest and highest in brackets. The stock model has
random weights, which cost the same to run and need no download.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import keras
import numpy as np
import onnxruntime

import keras_resnet
from keras_resnet.data.folders import find_pictures
from keras_resnet.data.images import load_image
from keras_resnet.data.parallel import usable_cores
from keras_resnet.inference.benchmark import time_calls
from keras_resnet.inference.runtimes import open_runtime

FOLDER_SIZE = 1000
STOCK_SCRIPT = """
import sys
import keras
from keras.applications.resnet50 import ResNet50, preprocess_input

model = ResNet50(weights=sys.argv[1])
if sys.argv[2].endswith("photos"):
    pictures = keras.utils.image_dataset_from_directory(
        sys.argv[2], labels=None, image_size=(224, 224), shuffle=False
    )
    pictures = pictures.map(preprocess_input).prefetch(2)
else:
    picture = keras.utils.load_img(sys.argv[2], target_size=(224, 224))
    pictures = preprocess_input(keras.utils.img_to_array(picture)[None])
print(model.predict(pictures, verbose=0).argmax(1))
"""

Timer = Callable[[], float]  # does its work, and says how many seconds that took


def compare(title: str, peers: dict[str, Timer], ours: dict[str, Timer], rounds: int) -> None:
    timers = peers | ours
    seconds: dict[str, list[float]] = {name: [] for name in timers}
    for turn in range(rounds):
        for name in list(timers)[:: -1 if turn % 2 else 1]:
            seconds[name].append(timers[name]())
    print(f"\n{title}")
    for name, times in seconds.items():
        line = f"  {name:<38}{1000 * np.median(times):>10.1f} ms"
        for peer in peers if name in ours else ():
            low, middle, high = np.percentile(np.divide(seconds[peer], times), [0, 50, 100])
            line += f"   {middle:.2f}x ({low:.2f}-{high:.2f}) {peer}"
        print(line, flush=True)


def calls(call: Callable[[], object]) -> Timer:
    return lambda: float(np.median(time_calls(call, 0.5)))


def process(*arguments: object) -> Timer:
    def timer() -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        return time.perf_counter() - start

    return timer


def predict(model: object, pictures: Path) -> Timer:
    return process("-m", "keras_resnet", "predict", model, pictures)


def prepare(work: Path, photos: Path) -> None:
    stock = keras.applications.ResNet50(weights=None)
    stock(np.zeros((1, 224, 224, 3)))  # export needs a model that has been called
    stock.save_weights(work / "stock.weights.h5")
    stock.export(str(work / "stock.onnx"), format="onnx", verbose=False)
    (work / "photos").mkdir(exist_ok=True)
    for index, path in enumerate(islice(cycle(find_pictures(photos)), FOLDER_SIZE)):
        shutil.copy(path, work / "photos" / f"{index:04}{path.suffix}")
    keras_resnet.export.to_folder("resnet50", work, formats=["onnx", "tflite"], int8=photos)


def latency(work: Path, picture: Path, rounds: int) -> None:
    classifier = keras_resnet.Classifier(model := keras_resnet.ResNet50())
    batch = load_image(picture, classifier.card.resize)[None].astype(np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    session = onnxruntime.InferenceSession(work / "stock.onnx", options)
    feed = {session.get_inputs()[0].name: batch}
    runtimes = {path.name: open_runtime(path) for path in sorted(work.glob("model.*"))}
    ours = {name: calls(lambda runtime=runtime: runtime(batch)) for name, runtime in runtimes.items()}
    compare("Exported files, batch 1", {"stock ONNX": calls(lambda: session.run(None, feed))}, ours, rounds)

    stock = keras.applications.ResNet50(weights=None)
    peers = {
        "stock predict": calls(lambda: stock.predict(batch, verbose=0)),
        "our model's predict": calls(lambda: model.predict(batch, verbose=0)),
    }
    ours = {"Classifier, resizing included": calls(lambda: classifier.predict(batch))}
    compare("Keras models, batch 1", peers, ours, rounds)


def whole_process(title: str, work: Path, pictures: Path, models: list[str], rounds: int) -> None:
    peers = {"stock script": process("-c", STOCK_SCRIPT, work / "stock.weights.h5", pictures)}
    ours = {f"predict {name}": predict(work / name if "." in name else name, pictures) for name in models}
    compare(title, peers, ours, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", choices=["latency", "start", "folder"], action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--work", type=Path, help="keep the exported files here, and reuse them next time")
    arguments = parser.parse_args()
    parts, rounds = arguments.only or ["latency", "start", "folder"], arguments.rounds
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.work or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        if not (work / "report.json").exists():
            prepare(work, arguments.photos)
        picture = find_pictures(work / "photos")[0]
        predict("resnet50", picture)()  # the first use fills the cache
        print(f"{usable_cores()} cores, load average {os.getloadavg()[0]:.1f}, {rounds} rounds")
        if "latency" in parts:
            latency(work, picture, rounds)
        if "start" in parts:
            models = ["resnet50", "model.onnx", "model.int8.onnx", "model.tflite", "model.int8.tflite"]
            whole_process("From the command to the first label", work, picture, models, rounds)
        if "folder" in parts:
            title = f"A folder of {len(find_pictures(work / 'photos'))} photos, whole process"
            whole_process(title, work, work / "photos", ["resnet50", "model.int8.onnx"], rounds)


if __name__ == "__main__":
    main()
