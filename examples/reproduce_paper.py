"""Train plain and residual networks on CIFAR-10 with the paper's recipe, and draw its figure.

    python examples/reproduce_paper.py tfds:cifar10 --out runs/paper [--fraction 0.05] [--depths 20 56]
    python examples/reproduce_paper.py --out examples/paper      # only redraw, from the histories there

The same command resumes. Each network's history is copied to OUT, beside the figure.
"""

import argparse
import csv
import math
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import keras_resnet
from keras_resnet.training.run import write_history

RECIPE = keras_resnet.RECIPES["cifar"]
COLOURS = {"plain20": "tan", "plain56": "firebrick", "resnet20": "skyblue", "resnet56": "navy"}
PUBLISHED = {  # test error in %, from He et al. 2015 and, for v2, 2016
    **{
        f"resnet{n}": error
        for n, error in {20: 8.75, 32: 7.51, 44: 7.17, 56: 6.97, 110: 6.43, 1202: 7.93}.items()
    },
    **{"resnet110-v2": 6.37, "resnet164": 5.46, "resnet1001": 4.92},
}


def train_all(options):
    for depth in options.depths:
        for kind in options.kinds:
            asked = {"variant": options.variant, "shortcut": options.shortcut if kind == "resnet" else None}
            network = {field: value for field, value in asked.items() if value}
            name = "-".join([f"{kind}{depth}", *network.values()])
            print(f"Network {name}", file=sys.stderr)
            run = keras_resnet.train(
                options.data,
                f"resnet{depth}",
                options.out / name,
                recipe=RECIPE,
                steps=max(round(RECIPE.steps * options.fraction), 1),
                slow_start_depth=options.slow_start_depth,
                residual=kind == "resnet",
                seed=options.seed,
                **network,
            )
            copy_history(run, options.out / f"{name}.csv")


def copy_history(run, file):
    """It ends on the saved float32 model's score. Training may have scored in bfloat16."""
    rows, result = run.history, run.record["result"]
    if "val" not in run.record["data"]["pictures"]:  # then the last epoch was kept, and scored on test
        rows[-1]["val_accuracy"] = result["top1"]
    write_history(file, rows)


def read_errors(file):
    """Steps, training error and test error, the errors in %."""
    with file.open(newline="") as text:
        rows = list(csv.DictReader(text))
    steps = [int(row["step"]) for row in rows]
    training, test = ([100 * (1 - float(row[name])) for row in rows] for name in ("accuracy", "val_accuracy"))
    lengths = np.diff(steps, prepend=0)
    if lengths[-1] < lengths[0] / 2:  # a few steps are too noisy to stand alone
        training[-1] = np.average(training[-2:], weights=lengths[-2:])
    return steps, training, test


def draw(curves, path):
    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, (steps, training, test) in curves.items():
        (line,) = axes.plot(steps, test, linewidth=2, label=name, color=COLOURS.get(name))
        axes.plot(steps, training, "--", linewidth=1, color=line.get_color())
    lengths = " and ".join(f"{n:,}" for n in sorted({steps[-1] for steps, _, _ in curves.values()}))
    top = max(20, 1.5 * max(test[-1] for _, _, test in curves.values()))
    axes.set(xlabel="step", ylabel="error, % (dashed: training; solid: test)", ylim=(0, min(top, 100)))
    axes.set_title(f"CIFAR-10, {lengths} steps (the paper has {RECIPE.steps:,})")
    axes.legend()
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", help="tfds:cifar10, or a folder with train and test")
    add = parser.add_argument
    add("--out", type=Path, default=Path("runs/paper"), help="for the runs and the figure (%(default)s)")
    add("--fraction", type=float, default=1.0, help="of the paper's schedule; the rate's drops move with it")
    add("--depths", type=int, nargs="+", default=[20, 56], help="20, 32, 44, 56, 110, 164, 1001 or 1202")
    add(
        "--kinds", nargs="+", choices=["plain", "resnet"], default=["plain", "resnet"], help="by default both"
    )
    add("--variant", help="in place of the paper's: v1, or v2 for 164 and 1001")
    add("--shortcut", help="A, B or C, in place of the paper's")
    add(
        "--slow-start-depth", type=int, default=RECIPE.slow_start_depth, help="%(default)s; the paper has 110"
    )
    add("--seed", type=int, default=0, help="decides the first weights, the order and the crops")
    options = parser.parse_args()
    if not 0 < options.fraction < math.inf:
        parser.error("--fraction must be a number above 0")
    try:
        if options.data:
            train_all(options)
    except keras_resnet.KerasResNetError as error:
        parser.exit(1, f"Error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. The same command resumes.\n")
    files = sorted([*options.out.glob("plain*.csv"), *options.out.glob("resnet*.csv")])
    curves = {file.stem: read_errors(file) for file in files}
    if not curves:
        parser.error(f"{options.out} holds no histories; name the data to train on")
    draw(curves, options.out / "figure.png")
    print(f"{'error in %':16}{'steps':>8}{'training':>10}{'test':>8}{'paper':>8}")
    for name, (steps, training, test) in curves.items():
        print(f"{name:16}{steps[-1]:8}{training[-1]:10.2f}{test[-1]:8.2f}{PUBLISHED.get(name, ''):>8}")


if __name__ == "__main__":
    main()
