"""Time keras_resnet beside its peers. docs/benchmarks.md has the method and the figures.

    python benchmarks/run.py PHOTOS IMAGENET [--only PART...] [--work DIR]

PHOTOS has train/ and val/ folders of class folders, and IMAGENET a few hundred ImageNet pictures in folders
named by WordNet id. The first use installs this package and its peers in WORK/peers.
"""

import argparse
import json
import os
from pathlib import Path

import features
import inference
import training
from harness import PROJECT, THREADS, Contestant, enter_the_peers_environment, worker

PARTS = {
    part.__name__: part
    for part in (
        *(training.steps, training.pipeline, training.cores),
        *(inference.folder, inference.int8, inference.tflite, inference.start, inference.build),
        *(inference.export, features.features, training.gpu),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="train/ and val/ folders of class folders")
    parser.add_argument("imagenet", type=Path, help="pictures in folders named by WordNet id")
    parser.add_argument("--only", nargs="+", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--work", type=Path, default=PROJECT / "runs" / "benchmarks", help="for the peers, files and results"
    )
    parser.add_argument("--models", nargs="+", help="in place of each part's own")
    parser.add_argument("--size", type=int, default=224, help="for steps, pipeline, int8 and tflite")
    parser.add_argument("--rounds", type=int, help="in place of each part's own")
    options = parser.parse_args()
    for folder in (options.photos / "train", options.photos / "val", options.imagenet):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if options.work.is_file():
        parser.error(f"--work needs a folder, and {options.work} is a file")
    options.work.mkdir(parents=True, exist_ok=True)
    enter_the_peers_environment(options.work / "peers")

    print(
        f"{THREADS} threads each, load average {os.getloadavg()[0]:.1f}. Ratios are times ÷ the first row's."
    )
    file = options.work / "results.json"
    results = json.loads(file.read_bytes()) if file.exists() else {}
    for name in options.only or [name for name in PARTS if name != "gpu"]:
        for rows in PARTS[name](options):
            results[rows[0]["work"]] = rows
            file.write_text(json.dumps(results, indent=1))
    Contestant("The plot", worker("plot", file, options.work)).run()
    print(f"\nThe figures and their plots are in {options.work}")


if __name__ == "__main__":
    main()
