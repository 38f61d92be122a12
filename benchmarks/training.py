"""The training races: single steps and the input pipeline."""

import os

from harness import THREADS, Contestant, Server, race, worker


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
