"""Score `keras-resnet train` with no options beside fastai and timm, which each get the time that it took.

    python benchmarks/suite.py SUITE FLOWERS [--seeds 3] [--tasks NAME...] [--work DIR]

docs/accuracy.md names the data. A stopped benchmark goes on where it was.
"""

import argparse
import json
import shutil
import statistics
import sys
from pathlib import Path

from harness import PROJECT, Command, Contestant, enter_the_peers_environment, ours, reported, worker

PEERS = ("fastai", "timm")


def tasks(options):
    """The data of each, and its `--task` where the targets leave that open."""
    suite = options.suite
    return {
        **{name: (suite / name, "single") for name in ("grocery", "symptoms", "tiles")},
        "diseases": (suite / "leaves/diseases.csv", "multilabel"),
        "severity": (suite / "leaves/severity.csv", "regression"),
        "solar": (suite / "solar/defect.csv", "regression"),
        "flowers": (options.work / "flowers", "single"),
        "digits": (options.work / "digits", "single"),
    }


def train(data, task, seed, run, *options):
    shutil.rmtree(run, ignore_errors=True)  # or a resumed run would seem quick
    asked = ours("train", data, "--task", task, "--seed", seed, "--out", run, *options)
    command = Command("keras_resnet", asked)
    command.play()
    result = json.loads((run / "run.json").read_bytes())["result"]
    metric = next(iter(result))
    return command.rounds[0] | {"metric": metric, "score": result[metric], "trivial": result["trivial"]}


def peer(name, data, task, seed, run, seconds):
    command = Command(name, worker(f"suite_{name}", data, task, run, seed, seconds), read=reported)
    command.play()
    return command.rounds[0]


def rounded(row):
    return {key: round(x, 4) if isinstance(x, float) else x for key, x in row.items()}


def arguments(description, usual_tasks=None):
    """Those of every benchmark on the suite."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=Path, help="the folder of grocery, symptoms, tiles, leaves and solar")
    parser.add_argument("flowers", type=Path, help="train/ and val/ folders of flower photos")
    parser.add_argument(
        "--tasks", nargs="+", default=usual_tasks, help=f"by default {', '.join(usual_tasks or ['all'])}"
    )
    parser.add_argument("--work", type=Path, default=PROJECT / "runs" / "benchmarks")
    return parser


def set_up(parser):
    """The options and the chosen tasks, with the peers installed and the data laid out."""
    options = parser.parse_args()
    chosen = {name: one for name, one in tasks(options).items() if name in (options.tasks or [name])}
    if unknown := set(options.tasks or ()) - chosen.keys():
        parser.error(f"there is no task {min(unknown)}; choose from {', '.join(tasks(options))}")
    options.work.mkdir(parents=True, exist_ok=True)
    enter_the_peers_environment(options.work / "peers")
    for split, source in (("train", "train"), ("test", "val")):  # as `test`, they cannot choose the epoch
        if not (link := options.work / "flowers" / split).exists():
            link.parent.mkdir(exist_ok=True)
            link.symlink_to((options.flowers / source).resolve(), target_is_directory=True)
    if not (options.work / "digits").exists():
        sys.path.append(str(PROJECT / "examples"))
        from quickstart import write_digits

        write_digits(options.work / "digits")
    return options, chosen


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="for keras_resnet")
    parser.add_argument("--peer-seeds", type=int, default=1, help="for each peer")
    options, chosen = set_up(parser)
    file = options.work / "suite.json"
    results = json.loads(file.read_bytes()) if file.exists() else {}
    for seed in range(options.seeds):
        for name, (data, task) in chosen.items():
            run, rows = options.work / "suite" / f"{name}-{seed}", results.setdefault(name, {})
            for who in ("keras_resnet", *(PEERS if seed < options.peer_seeds else ())):
                if len(rows.setdefault(who, [])) > seed:
                    continue
                if who in PEERS:
                    row = peer(who, data, task, seed, run, rows["keras_resnet"][seed]["seconds"])
                else:
                    row = train(data, task, seed, run)
                rows[who].append(rounded(row))
                file.write_text(json.dumps(results, indent=1))
                print(f"{name}, seed {seed}, {who}: {row['score']:.4f} in {row['seconds']:.0f} s", flush=True)

    print(
        f"\n{'':10}{'metric':24}{'constant':>9}" + "".join(f"{who:>22}" for who in ("keras_resnet", *PEERS))
    )
    for name, rows in results.items():
        means = (
            [statistics.mean(row[key] for row in played) for key in ("score", "seconds")]
            for played in rows.values()
        )
        first, cells = (
            rows["keras_resnet"][0],
            (f"{score:.3f} in {seconds:.0f} s" for score, seconds in means),
        )
        print(
            f"{name:10}{first['metric']:24}{first['trivial']:9.3f}" + "".join(f"{cell:>22}" for cell in cells)
        )
    Contestant("The plot", worker("suite_plot", file, options.work / "accuracy.png")).run()
    print(f"\nThe figures and their plot are in {options.work}")


if __name__ == "__main__":
    main()
