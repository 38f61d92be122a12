"""`compress` beside what a user would try instead, each as a point of accuracy and latency."""

from harness import Contestant, Server, ours, race, worker

SPEEDUPS = {"resnet50": (4, 8), "resnet18": (2.5,)}
PLAIN_SIZES = (96, 128, 160)
MOBILENET_SIZES = (160, 224)


def compress(options):
    work, photos, files = options.work / f"compress-{options.photos.name}", options.photos, {}

    def make(name, command):
        """Runs resume, and what is finished is kept, so this can be stopped and repeated."""
        if not (work / name / "done").exists():
            print(f"Making {name}", flush=True)
            Contestant(name, command).run()
            (work / name / "done").touch()
        return work / name

    def enter(title, name, *command):
        run = work / "runs" / name
        export = ours("export", run, "--out", work / name, "--format", "onnx", "--int8", photos)
        try:
            if not (work / name / "done").exists():
                print(f"Training {name}", flush=True)
                Contestant(name, ours(*command, "--out", run)).run()
        except SystemExit as failure:
            if "the target was not met" not in str(failure):
                raise
            print(f"{title} missed its target, and is shown as it came out.")
        folder = make(name, export)
        files[title] = "ours", folder / "model.int8.onnx"
        files[f"{title}, OpenVINO"] = "ours_openvino", folder / "model.int8.onnx"

    for model in options.models or SPEEDUPS:
        enter(f"{model}, 224 px", model, "train", photos, "--model", model)
        folder = make(f"{model}-nncf", worker("nncf_file", work / model, photos, work / f"{model}-nncf"))
        files[f"{model}, 224 px, NNCF"] = "openvino", folder / "nncf.xml"
        for speedup in SPEEDUPS.get(model, (4,)):
            asked = "compress", work / "runs" / model, photos, "--speedup", speedup
            enter(f"compress {model} --speedup {speedup}", f"{model}-{speedup}x", *asked)
    for size in PLAIN_SIZES:
        enter(f"resnet18, {size} px", f"resnet18-{size}", "train", photos, "--set", f"image_size={size}")
    for size in MOBILENET_SIZES:
        title, name = f"MobileNetV3, {size} px", f"mobilenet-{size}"
        folder = make(name, worker("mobilenet", photos, size, work / name))
        files[f"{title}, float"] = "onnxruntime", folder / "model.onnx"
        files[f"{title}, int8"] = "onnxruntime", folder / "tuned.int8.onnx"
        files[f"{title}, float, OpenVINO"] = "openvino", folder / "model.onnx"
        files[f"{title}, NNCF"] = "openvino", folder / "nncf.xml"

    scored = options.scored or photos / "val"
    contestants = [Server(name, worker("run_file", *how, 1, scored)) for name, how in files.items()]
    yield race(f"Compression on {photos.name}, batch 1", contestants, options.rounds or 9)
