"""Measure calibration and `unknown` on the runs that suite.py left, in float and in int8.

python benchmarks/confidence.py [--work DIR] [--seed 0]
"""

import argparse
import json
from pathlib import Path

import numpy as np
from harness import PROJECT

import keras_resnet
from keras_resnet import Classifier, Run, export
from keras_resnet.data.images import noise
from keras_resnet.inference.benchmark import time_calls

STRANGERS = 60  # of each other task
SAME_PHOTOS = {"diseases", "severity"}
ROUNDS = 40


def data_of(run):
    return keras_resnet.open_dataset(run.record["data"]["source"], task=run.task.name)


def made_up():
    """Noise, coarse and fine, and blank frames."""
    random = np.random.default_rng(0)
    noisy = [random.integers(0, 256, (side, side, 3), np.uint8) for side in (32, 64, 128, 256) * 3]
    noisy += [np.uint8(random.normal(128, spread, (256, 256, 3)).clip(0, 255)) for spread in (5, 10, 20, 40)]
    colours = [*range(0, 256, 51), *random.integers(0, 256, (10, 3))]
    return {"noise": noisy, "blank": [np.full((64, 64, 3), colour, np.uint8) for colour in colours]}


def costs(with_it, without):
    """The growth in latency, timed in turns, and in size."""
    runtimes = [Classifier(file).runtime for file in (with_it, without)]
    image = noise((1, *runtimes[0].size, 3))
    turns = [
        [time_calls(lambda one=one: one(image), 0.1).median_ms for one in runtimes] for _ in range(ROUNDS)
    ]
    return np.median(np.divide(*np.transpose(turns))) - 1, with_it.stat().st_size / without.stat().st_size - 1


def held_out_classes(name, run, work):
    """How well `unknown`, and the top probability, tell a third of the classes that a probe never saw."""
    data = data_of(run)
    train, test, absent = data.train, data.held_out, np.arange(len(data.classes))[1::3]
    known = train.take(np.flatnonzero(~np.isin(train.labels, absent)))
    pairs = (list(known.sources), [data.classes[label] for label in known.labels])
    classifier = Classifier(
        keras_resnet.train(
            {"train": pairs, "test": (pairs[0][:1], pairs[1][:1])}, out=work / name, recipe="probe"
        )
    )
    outputs, unknown = classifier.outputs(list(test.sources))
    new, doubt = np.isin(test.labels, absent), -outputs.max(axis=1)
    baseline = doubt > np.quantile(doubt[~new], 1 - unknown[~new].mean())
    shares = {"false_alarms": unknown[~new], "found": unknown[new], "found_by_top_probability": baseline[new]}
    return {key: round(float(flags.mean()), 3) for key, flags in shares.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, default=PROJECT / "runs" / "benchmarks")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    runs = {
        path.name.partition("-")[0]: Run(path)
        for path in sorted(options.work.glob(f"suite/*-{options.seed}"))
    }
    runs.pop("digits", None)
    samples = {name: list(data_of(run).held_out.sample(STRANGERS, 0).sources) for name, run in runs.items()}
    folder = options.work / "confidence"
    for name, run in runs.items():
        source = run.record["data"]["source"]
        others = {
            other: one for other, one in samples.items() if other != name and not {name, other} <= SAME_PHOTOS
        }
        others.pop("severity" if "diseases" in others else "", None)
        if not (folder / name).exists():
            export.to_folder(run, folder / name, formats=["onnx", "tflite"], int8=source)
        for file in ("model.onnx", "model.int8.onnx", "model.int8.tflite"):
            classifier = Classifier(folder / name / file)
            own = keras_resnet.evaluate(classifier, source)
            found = {kind: classifier.outputs(some)[1].mean() for kind, some in (others | made_up()).items()}
            row = {"score": next(iter(own.scores.values())), **own.calibration, "own": own.unknown, **found}
            print(
                name,
                file,
                json.dumps({key: round(float(value), 3) for key, value in row.items()}),
                flush=True,
            )
    for name in ("grocery", "symptoms", "tiles", "flowers"):
        print(name, "held-out classes", held_out_classes(name, runs[name], folder / "fewer"), flush=True)
    source = runs["grocery"].record["data"]["source"]
    for file in export.to_folder(
        runs["grocery"], folder / "without", formats=["onnx", "tflite"], int8=source, unknown=False
    ).files:
        latency, size = costs(folder / "grocery" / file.path.name, file.path)
        print(f"grocery {file.path.name}: `unknown` adds {latency:.1%} to latency and {size:.1%} to size")


if __name__ == "__main__":
    main()
