"""The races of a trained model: folders, exported files, cold starts, building and exporting."""

import tempfile
from itertools import product

from harness import Command, Contestant, Server, ours, race, worker
from training import phone_photos


def exported(options, model, size=224):
    """A folder with our files and the peers', all calibrated on the same pictures."""
    folder = options.work / f"{model}-{size}"
    if not (folder / "done").exists():
        print(f"\nExporting and quantising {model} at {size} px with each tool", flush=True)
        Contestant("Exporting", worker("make_files", model, size, options.imagenet, folder)).run()
    return folder


def _stock_script(options, pictures):
    weights = options.work / "applications.weights.h5"
    if not weights.exists():
        Contestant("Saving weights", worker("build", "save", options.work)).run()
    return worker("predict_keras", weights, pictures)


def _a_picture(options):
    return min((options.photos / "val").rglob("*.*"))


def _fill_the_cache(options, model):
    Contestant("The first use", ours("predict", model, _a_picture(options))).run()


def _our_files(options, model):
    """Without the peers' quantisers, which take minutes."""
    folder = options.work / f"{model}-onnx"
    if not (folder / "report.json").exists():
        command = ours("export", model, "--out", folder, "--format", "onnx", "--int8", options.imagenet)
        Contestant("Exporting", command).run()
    return folder


def folder(options):
    for model, photos in product(
        options.models or ["resnet50"], (phone_photos(options), options.photos / "val")
    ):
        _fill_the_cache(options, model)
        with tempfile.TemporaryDirectory() as empty:
            contestants = [
                Command("keras_resnet", ours("predict", model, photos)),
                Command(
                    "keras_resnet, first use",
                    ours("predict", model, photos),
                    {"KERAS_RESNET_CACHE": f"{empty}/{{round}}"},
                ),
                Command("keras_resnet, OpenVINO", ours("predict", model, photos, "--runtime", "openvino")),
                Command(
                    "An ONNX Runtime script",
                    worker("predict_onnx", _our_files(options, model) / "model.onnx", photos),
                ),
                Command("timm, tuned", worker("predict_timm", model, photos)),
            ]
            if model == "resnet50":
                contestants.append(Command("keras.applications", _stock_script(options, photos)))
            title = (
                f"Labelling {len(list(photos.rglob('*.*'))):,} of {photos.name} with {model}, whole command"
            )
            yield race(title, contestants, options.rounds or 3)


def _race_files(options, model, kind, batch, files):
    folder = exported(options, model, options.size)
    check = folder / "check.npz" if batch == 1 else ""
    contestants = [
        Server(name, worker("run_file", engine, folder / file, batch, check))
        for name, (engine, file) in files.items()
    ]
    return race(
        f"{model} in {kind}, batch {batch}, {options.size} px",
        contestants,
        options.rounds or (21 if batch == 1 else 3),
    )


def int8(options):
    files = {
        "keras_resnet": ("ours", "model.int8.onnx"),
        "keras_resnet, OpenVINO": ("ours_openvino", "model.int8.onnx"),
        "OpenVINO with NNCF": ("openvino", "nncf.xml"),
        "ONNX Runtime, tuned": ("onnxruntime", "tuned.int8.onnx"),
        "ONNX Runtime, default": ("onnxruntime", "default.int8.onnx"),
        "Keras's ONNX export, float": ("onnxruntime", "stock.onnx"),
    }
    for model in options.models or ["resnet18", "resnet50"]:
        for batch in (1, 32):
            yield _race_files(options, model, "int8", batch, files)


def tflite(options):
    files = {
        "keras_resnet": ("ours", "model.int8.tflite"),
        "Keras's export, int8 weights": ("litert", "stock.weights8.tflite"),
        "Keras's export, calibrated int8": ("litert", "stock.int8.tflite"),
        "Keras's export, float": ("litert", "stock.tflite"),
    }
    for model in options.models or ["resnet50"]:
        yield _race_files(options, model, "TFLite int8", 1, files)


def start(options):
    picture, files, run = (
        _a_picture(options),
        _our_files(options, "resnet50"),
        options.work / "resnet50-probe",
    )
    if not (run / "report.html").exists():
        probe = ours(
            "train", options.photos / "val", "--model", "resnet50", "--recipe", "probe", "--out", run
        )
        Contestant("Making a run", probe).run()
    for model in ("resnet50", run):
        _fill_the_cache(options, model)
    others = {"model.onnx": {"by name": "resnet50", "from a run folder": run}, "model.int8.onnx": {}}
    for file, models in others.items():
        contestants = [
            Command("keras_resnet", ours("predict", files / file, picture)),
            *(Command(f"keras_resnet, {how}", ours("predict", one, picture)) for how, one in models.items()),
            Command("An ONNX Runtime script", worker("predict_onnx", files / file, picture)),
        ]
        yield race(
            f"From the command to the first label, resnet50's {file}", contestants, options.rounds or 9
        )


def build(options):
    _stock_script(options, "")
    names = {"keras_resnet": "ours", "keras.applications": "applications", "keras-hub": "hub"}
    contestants = [Server(name, worker("build", who, options.work)) for name, who in names.items()]
    yield race("Building resnet50 with cached weights", contestants, options.rounds or 5)


def export(options):
    names = {"keras_resnet, with its check": "ours", "Keras": "stock"}
    contestants = [Server(name, worker("export_onnx", who)) for name, who in names.items()]
    yield race("Exporting resnet50 to ONNX", contestants, options.rounds or 2)
