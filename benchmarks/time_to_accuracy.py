"""Race `keras-resnet train` against timm and fastai to a given accuracy.

    python benchmarks/time_to_accuracy.py SUITE FLOWERS [--seconds 60 120 240] [--seeds 2] [--work DIR]

Each contestant trains once for each time budget and seed. A stopped benchmark goes on where it was.
"""

import json
import math
from itertools import product
from statistics import mean

import suite

PEERS = {"timm": "timm_thrifty", "fastai": "fastai"}


def time_to(score, curve):
    """When a curve of (seconds, score) first reaches it, with straight lines between its points."""
    for (then, before), (seconds, after) in zip(curve[:1] + curve, curve, strict=False):
        if after >= score:
            return then if after == before else then + (seconds - then) * (score - before) / (after - before)
    return math.inf


def summary(name, rows):
    """The race is to the best score that a peer reaches."""
    curves = {
        who: sorted(
            (mean(r["seconds"] for r in runs), mean(r["score"] for r in runs)) for runs in by.values()
        )
        for who, by in rows.items()
    }
    goal = max(score for who in PEERS for _, score in curves[who])
    times = {who: time_to(goal, curve) for who, curve in curves.items()}
    print(f"\n{name}: to {goal:.1%}, {min(map(times.get, PEERS)) / times['keras_resnet']:.2f}× as fast")
    for who, curve in curves.items():
        print(f"  {who:14}" + "".join(f"{score:10.1%} in {seconds:3.0f} s" for seconds, score in curve))


def main():
    parser = suite.arguments(__doc__, ["grocery", "symptoms", "tiles"])
    parser.add_argument("--seconds", type=int, nargs="+", default=[60, 120, 240], help="the time budgets")
    parser.add_argument("--seeds", type=int, default=2)
    options, chosen = suite.set_up(parser)
    if any(task != "single" for _, task in chosen.values()):
        parser.error("the race is to a top-1, so it takes only tasks with one class for each picture")
    file = options.work / "time_to_accuracy.json"
    results = json.loads(file.read_bytes()) if file.exists() else {}
    for seed, name, seconds, who in product(
        range(options.seeds), chosen, options.seconds, ("keras_resnet", *PEERS)
    ):
        runs = results.setdefault(name, {}).setdefault(who, {}).setdefault(str(seconds), [])
        if len(runs) > seed:
            continue
        work = *chosen[name], seed, options.work / "time_to_accuracy" / f"{name}-{seed}-{seconds}"
        if who in PEERS:
            row = suite.peer(PEERS[who], *work, seconds)
        else:
            row = suite.train(*work, "--minutes", seconds / 60)
        runs.append(suite.rounded({key: row[key] for key in ("seconds", "score")}))
        file.write_text(json.dumps(results, indent=1))
        print(f"{name}, seed {seed}, {who}: {row['score']:.1%} in {row['seconds']:.0f} s", flush=True)
    for name in chosen:
        summary(name, results[name])


if __name__ == "__main__":
    main()
