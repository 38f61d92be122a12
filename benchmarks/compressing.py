"""Set `compress` beside the int8 file of a fine-tuned ResNet-50, and beside MobileNetV3.

    python benchmarks/compressing.py SUITE FLOWERS [--tasks NAME...] [--unlabelled DIR] [--work DIR]

docs/compression.md has the method and the figures. A stopped benchmark goes on where it was.
"""

import json
import math
from pathlib import Path
from statistics import mean

import suite
from harness import Command, Contestant, Server, ours, race, worker

ORIGINAL, MISSED = "resnet50", 3


def made(folder, name, command):
    """The seconds that the command took to make this folder."""
    if not (stamp := folder / name / "seconds").exists():
        print(f"Making {folder.name}/{name}", flush=True)
        contestant = Command(name, command, allowed_status=MISSED)
        contestant.play()
        stamp.write_text(f"{contestant.rounds[0]['seconds']:.0f}")
    return int(stamp.read_text())


def entries(options, name, data, task):
    """For each contestant its engine, its file and the seconds of its training; and a compressed run."""
    folder, found = options.work / "compress" / name, {}

    def enter(title, short, *command):
        run, files = folder / short, folder / f"{short}-files"
        seconds = made(folder, short, ours(*command, "--out", run))
        made(folder, files.name, ours("export", run, "--out", files, "--format", "onnx", "--int8", data))
        found[title] = "ours", files / "model.int8.onnx", seconds
        found[f"{title}, OpenVINO"] = "ours_openvino", files / "model.int8.onnx", seconds
        return run, seconds

    original, _ = enter(ORIGINAL, ORIGINAL, "train", data, "--task", task, "--model", ORIGINAL)
    for speedup in options.speedups if task == "single" else options.speedups[:1]:
        asked = "compress", original, data, "--speedup", speedup
        run, seconds = enter(f"compress {speedup}×", f"{speedup}x", *asked)
    if task != "single":
        return found, run
    if options.unlabelled and (more := options.unlabelled / name).is_dir():
        enter(f"compress {speedup}×, unlabelled", f"{speedup}x-unlabelled", *asked, "--unlabelled", more)
    for side in options.mobilenet_sizes:
        files, title = folder / f"mobilenet-{side}", f"MobileNetV3, {side} px"
        made(folder, files.name, worker("mobilenet", data, task, original, 0, seconds, side, files))
        found[f"{title}, float"] = "onnxruntime", files / "model.onnx", seconds
        found[f"{title}, float, OpenVINO"] = "openvino", files / "model.onnx", seconds
        found[f"{title}, NNCF"] = "openvino", files / "nncf.xml", seconds
    return found, run


def measured(options, name, data, task):
    """Every file is scored on the pictures that `compress` kept for its final figure."""
    import numpy as np
    from workers.run_splits import split_as_in

    from keras_resnet import open_dataset

    found, run = entries(options, name, data, task)
    servers = [Server(title, worker("run_file", *how[:2], 1, run)) for title, how in found.items()]
    rows, test = race(name, servers, options.rounds), split_as_in(run, open_dataset(data, task=task))["test"]
    answers = [np.load(f"{file}.{engine}.npy") for engine, file, _ in found.values()]
    scores = [test.task.score(test.labels, one) for one in answers]
    return [
        suite.rounded(
            {
                "who": row["who"],
                "ms": 1000 * row["seconds"],
                "speedup": 1 / row["ratio"],
                "file_mb": row["file_mb"],
                "training_seconds": found[row["who"]][2],
                "metric": test.task.metric.key,
                "pictures": len(test),
                "score": score,
                "loss": test.task.points_lost(score, scores[0]),
            }
            | dict(zip(("least", "most"), test.task.loss_interval(test.labels, own, answers[0]), strict=True))
        )
        for row, own, score in zip(rows, answers, scores, strict=True)
    ]


def show(title, rows):
    """The mean of the rows, whose errors are independent."""
    margin = math.hypot(*(row["most"] - row["least"] for row in rows)) / 2 / len(rows)
    speedup, score, loss = (mean(row[key] for row in rows) for key in ("speedup", "score", "loss"))
    print(f"  {title:44}{speedup:6.1f}×{score:8.3f}  loses {loss:5.1f} ± {margin:.1f}")


def main():
    parser = suite.arguments(__doc__, ["grocery", "symptoms", "tiles", "flowers", "diseases", "solar"])
    parser.add_argument(
        "--speedups", type=int, nargs="+", default=[8, 16], help="tags and numbers get the first"
    )
    parser.add_argument("--unlabelled", type=Path, help="a folder of more pictures for each of some tasks")
    parser.add_argument("--mobilenet-sizes", type=int, nargs="*", default=[96, 160])
    parser.add_argument("--rounds", type=int, default=9, help="of the timing")
    options, chosen = suite.set_up(parser)
    file = options.work / "compression.json"
    results = json.loads(file.read_bytes()) if file.exists() else {}
    for name, (data, task) in chosen.items():
        results[name] = measured(options, name, data, task)
        file.write_text(json.dumps(results, indent=1))
    single = {}
    for name, rows in results.items():
        print(f"\n{name}, {rows[0]['metric']} on {rows[0]['pictures']} pictures")
        for row in rows:
            show(row["who"], [row])
            if row["metric"] == "top1":
                single.setdefault(row["who"], []).append(row)
    print("\nMeans of top-1")
    for who, rows in single.items():
        show(f"{who} ({len(rows)})", rows)
    Contestant("The plot", worker("compression_plot", file, options.work / "compression.png")).run()


if __name__ == "__main__":
    main()
