"""Time each feature through the command and through Python, on a few pictures and on ten times as many."""

import csv
import json
import random
import shutil
import tempfile

from harness import Command, Contestant, ours, race, reported, worker

COUNTS = (100, 1000)
PLATFORMS = ("raspberry-pi", "android", "ios", "microcontroller", "ethos-u", "tensorrt", "web")


def _sample(options, count):
    """Class folders of so many of the training pictures, and a table of them."""
    folder = options.work / f"{options.photos.name}-{count}"
    if not (table := folder.with_name(f"{folder.name}.csv")).exists():
        files = random.Random(0).sample(sorted((options.photos / "train").glob("*/*")), count)
        for file in files:
            (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / file.parent.name)
        with table.open("w", newline="", encoding="utf-8") as written:
            rows = ((f"{folder.name}/{file.parent.name}/{file.name}", file.parent.name) for file in files)
            csv.writer(written).writerows([("file", "label"), *rows])
    return folder, table


def _jobs(folder, table, run):
    """For each, the command and its function, their arguments, their options, and the name of the output."""
    taught = {"teacher": "dinov2-small", "epochs": 1}
    yield "A table, with `probe`", "train", "train", [table], {"recipe": "probe"}, "run"
    yield "An epoch with DINOv2", "train", "train", [folder], taught, "run"
    yield "inspect", "inspect", "inspect", [folder], {}, "page.html"
    yield "embed", "embed", "embed", ["resnet18", sorted(folder.glob("*/*"))], {}, "vectors.npz"
    for platform in PLATFORMS:
        options = {"platform": platform, "int8": folder}
        yield f"Exporting for {platform}", "export", "export.to_folder", [run], options, "files"


def features(options):
    run = options.work / f"{options.photos.name}-96px"
    small = "--recipe", "probe", "--set", "image_size=96", "--out", run
    Contestant("Making a run", ours("train", _sample(options, COUNTS[0])[0], *small)).run()
    for count in COUNTS:
        for title, verb, function, arguments, named, out in _jobs(*_sample(options, count), run):
            flags = [part for name, value in named.items() for part in (f"--{name}", value)]
            words = [word for one in arguments for word in (one if isinstance(one, list) else [one])]
            call = json.dumps([function, arguments, named], default=str)
            with tempfile.TemporaryDirectory() as work:
                contestants = [
                    Command("keras_resnet", ours(verb, *words, *flags, "--out", f"{work}/{{round}}-{out}")),
                    Command(
                        "keras_resnet, from Python",
                        worker("call", call, f"{work}/{{round}}-python-{out}"),
                        read=reported,
                    ),
                ]
                for one in contestants:
                    one.env = {"KERAS_RESNET_CACHE": f"{work}/{one.name}-{{round}}"}
                yield race(f"{title}, {count:,} pictures", contestants, options.rounds or 2)
