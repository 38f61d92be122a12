"""The races of a trained model: folders, exported files, cold starts, building and exporting."""

from harness import Command, Contestant, Server, ours, race, worker


def exported(options, model, size=224):
    """A folder with our files and the peers', all calibrated on the same pictures."""
    folder = options.work / f"{model}-{size}"
    if not (folder / "done").exists():
        print(f"\nExporting and quantising {model} at {size} px with each tool", flush=True)
        Contestant("Exporting", worker("make_files", model, size, options.imagenet, folder)).run()
    return folder


def _stock_script(options, pictures, precision="float32"):
    weights = options.work / "applications.weights.h5"
    if not weights.exists():
        Contestant("Saving weights", worker("build", "save", options.work)).run()
    return worker("predict_keras", weights, pictures, precision)


def _a_picture(options):
    return min((options.photos / "val").rglob("*.*"))


def _fill_the_cache(options, model):
    Contestant("The first use", ours("predict", model, _a_picture(options))).run()


def folder(options):
    photos = options.photos / "train"
    for model in options.models or ["resnet50"]:
        _fill_the_cache(options, model)
        contestants = [
            Command("keras_resnet", ours("predict", model, photos)),
            Command("keras_resnet, OpenVINO", ours("predict", model, photos, "--runtime", "openvino")),
            Command("timm, default", worker("predict_timm", model, photos, "default")),
            Command("timm, channels_last, bfloat16", worker("predict_timm", model, photos, "tuned")),
        ]
        if model == "resnet50":
            contestants += [
                Command("keras.applications", _stock_script(options, photos)),
                Command("keras.applications, bfloat16", _stock_script(options, photos, "mixed_bfloat16")),
            ]
        count = len(list(photos.rglob("*.*")))
        yield race(
            f"Labelling {count:,} photos with {model}, whole command", contestants, options.rounds or 2
        )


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
    picture, files = _a_picture(options), exported(options, "resnet50")
    _fill_the_cache(options, "resnet50")
    contestants = [
        Command("keras_resnet, model.int8.onnx", ours("predict", files / "model.int8.onnx", picture)),
        Command("keras_resnet, model.onnx", ours("predict", files / "model.onnx", picture)),
        Command("keras_resnet, model.int8.tflite", ours("predict", files / "model.int8.tflite", picture)),
        Command("keras_resnet, by name, second use", ours("predict", "resnet50", picture)),
        Command("keras.applications", _stock_script(options, picture)),
    ]
    yield race("From the command to resnet50's first label", contestants, options.rounds or 3)


def build(options):
    _stock_script(options, "")
    names = {"keras_resnet": "ours", "keras.applications": "applications", "keras-hub": "hub"}
    contestants = [Server(name, worker("build", who, options.work)) for name, who in names.items()]
    yield race("Building resnet50 with cached weights", contestants, options.rounds or 5)


def export(options):
    names = {"keras_resnet, with its check": "ours", "Keras": "stock"}
    contestants = [Server(name, worker("export_onnx", who)) for name, who in names.items()]
    yield race("Exporting resnet50 to ONNX", contestants, options.rounds or 2)
