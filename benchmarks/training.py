"""The training races: fine-tuning, single steps and the input pipeline."""

import math
import os
import re
import tempfile

from harness import THREADS, Command, Contestant, Server, ours, race, tabulate, worker


def accuracy_curve(lines):
    curve = [
        (when, float(found[1])) for when, line in lines if (found := re.search(r"val_accuracy (\S+)", line))
    ]
    return {"curve": curve, "top1": curve[-1][1]}


def _until(contestant, goal):
    """`contestant`, timed in each round to the first epoch with the accuracy at which `goal` ended."""
    rounds = [
        played | {"seconds": next((when for when, top1 in played["curve"] if top1 >= aim["top1"]), math.inf)}
        for played, aim in zip(contestant.rounds, goal.rounds, strict=True)
    ]
    return Contestant(contestant.name, (), rounds=rounds)


def finetune(options):
    for model in options.models or ["resnet18"]:
        title, asked = f"Fine-tuning {model} on {options.photos.name}", (options.photos, model, "{round}")
        with tempfile.TemporaryDirectory() as runs:
            train = ours(
                "train", options.photos, "--model", model, "--seed", "{round}", "--out", f"{runs}/{{round}}"
            )
            we = Command("keras_resnet", train, read=accuracy_curve)
            peers = [
                Command("The Keras guide's method", worker("finetune_keras", *asked), read=accuracy_curve),
                Command("timm, tuned", worker("finetune_timm", *asked), read=accuracy_curve),
            ]
            yield race(f"{title}, whole command", [we, *peers], options.rounds or 2)
        for peer in peers:
            yield tabulate(
                f"{title}, to the final accuracy of: {peer.name}", [_until(we, peer), _until(peer, peer)]
            )


def steps(options):
    for model in options.models or ["resnet20", "resnet18", "resnet50"]:
        batch, size, count = (
            (128, 32, 5) if model == "resnet20" else (16, options.size, 2 if model == "resnet18" else 1)
        )
        settings = {
            "keras_resnet": ("ours", "auto"),
            "keras_resnet, float32": ("ours", "float32"),
            "Keras, default": ("stock", "float32"),
            "Keras, oneDNN off": ("stock", "float32", {"TF_ENABLE_ONEDNN_OPTS": "0"}),
            "Keras, oneDNN on, bfloat16": ("stock", "mixed_bfloat16", {"TF_ENABLE_ONEDNN_OPTS": "1"}),
            "PyTorch, default": ("torch_default", "float32"),
            "PyTorch, channels_last": ("torch", "float32"),
            "PyTorch, channels_last, bfloat16": ("torch", "mixed_bfloat16"),
            "PyTorch, compiled, bfloat16": ("torch_compiled", "mixed_bfloat16"),
        }
        contestants = [
            Server(name, worker("train_steps", who, precision, model, batch, size, count), *env)
            for name, (who, precision, *env) in settings.items()
        ]
        yield race(f"A training step of {model}, batch {batch}, {size} px", contestants, options.rounds or 3)


def gpu(options):
    settings = {
        "keras_resnet": ("ours", "auto"),
        "PyTorch, compiled": ("torch_compiled", "mixed_bfloat16"),
        "PyTorch, eager": ("torch", "mixed_bfloat16"),
    }
    for model in options.models or ["resnet50"]:
        work = model, 256, options.size, 80, options.imagenet
        contestants = [Server(name, worker("train_steps", *how, *work)) for name, how in settings.items()]
        yield race(f"A training step of {model} on a GPU, from JPEG files", contestants, options.rounds or 3)


def _loader(name, who, folder, options, cores=THREADS):
    """It reads the folder once for every two cores."""
    steps = len(list(folder.glob("*/*"))) // 32 * max(cores // 2, 1)
    command = worker("pipeline_torch" if "PyTorch" in name else "pipeline", who, folder, options.size, steps)
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    return Server(name, ["taskset", "--cpu-list", allowed, *command], {"OMP_NUM_THREADS": cores})


def cores(options):
    for count in sorted({1, min(4, THREADS), THREADS}):
        both = [("keras_resnet", "ours"), ("PyTorch, with workers", "plain")]
        contestants = [_loader(*one, options.photos / "train", options, count) for one in both]
        yield race(f"A picture from its file, on {count} of the cores", contestants, options.rounds or 3)


def phone_photos(options):
    large = options.work / f"{options.photos.name}-12mp"
    if not large.exists():
        Contestant("Making large photos", worker("enlarge", options.photos / "train", large)).run()
    return large


def pipeline(options):
    folders = {options.photos.name: options.photos / "train", "12-megapixel photos": phone_photos(options)}
    for kind, folder in folders.items():

        def server(name, who, folder=folder):
            return _loader(name, who, folder, options)

        title, rounds = f"A picture from the pipeline, {kind}, {options.size} px", options.rounds or 3
        first = [("keras_resnet", "ours"), ("Keras, default", "stock"), ("Keras, parallel", "stock_parallel")]
        first += [("PyTorch, with workers", "plain")]
        yield race(f"{title}, first epoch", [server(*one) for one in first], rounds)
        later = [("keras_resnet", "ours_cached"), ("Keras, parallel and cached", "stock_cached")]
        later += [("PyTorch, with workers, cached", "cached")]
        yield race(f"{title}, later epochs", [server(*one) for one in later], rounds)
        waits = [("keras_resnet, first epoch", "training"), ("keras_resnet, later epochs", "training_cached")]
        yield race(f"A picture through fine-tuning resnet18, {kind}", [server(*one) for one in waits], 1)
