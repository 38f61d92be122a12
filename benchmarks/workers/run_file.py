"""Run an exported file: ENGINE FILE BATCH CHECK. CHECK is empty, a .npz to score on, or a run.

The answers for the test pictures of a run are saved beside the file, as FILE.ENGINE.npy.
"""

import os
import re
import sys
from pathlib import Path

import numpy as np
from protocol import serve
from run_splits import split_as_in

from keras_resnet import Card, Run, open_dataset
from keras_resnet.data.images import load_image
from keras_resnet.inference.benchmark import time_calls
from keras_resnet.inference.runtimes import open_runtime

engine, file, batch, check = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]
with (
    Path(file).with_name("model.onnx").open("rb") as float_file
):  # its end, as loading it would raise the peak
    float_file.seek(-min(2**20, os.fstat(float_file.fileno()).st_size), os.SEEK_END)
    card = Card.from_json(re.search(rb'\{"format_version".*\}', float_file.read())[0])
threads, shape = int(os.environ["OMP_NUM_THREADS"]), (batch, *card.resize.size, 3)


def in_openvino():
    import openvino

    core = openvino.Core()
    model = core.read_model(file)
    model.reshape(list(shape))
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda images: request.infer(images, share_inputs=True)[0]


def in_onnxruntime():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options)
    name = session.get_inputs()[0].name
    return lambda images: session.run(None, {name: images})[0]


def in_litert():
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(file, num_threads=threads)
    interpreter.allocate_tensors()
    (takes,), (gives,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run(images):
        interpreter.set_tensor(takes["index"], images)
        interpreter.invoke()
        return interpreter.get_tensor(gives["index"])

    return run


if engine.startswith("ours"):
    run, dtype = open_runtime(file, threads, "openvino" if engine == "ours_openvino" else None), np.uint8
else:
    run, dtype = (
        {"openvino": in_openvino, "onnxruntime": in_onnxruntime, "litert": in_litert}[engine](),
        np.float32,
    )
scores = {}
if check and Path(check).is_dir():
    source = Run(check).record["data"]
    test = split_as_in(check, open_dataset(source["source"], task=source["task"]))["test"]
    answers = [run(load_image(picture, card.resize)[None].astype(dtype))[0] for picture in test.sources]
    np.save(f"{file}.{engine}.npy", answers)
    weights = Path(file).with_suffix(".bin") if file.endswith(".xml") else Path(file)
    scores = {"file_mb": weights.stat().st_size / 1e6}
elif check:
    stored = np.load(check)
    answers = np.array([run(image[None].astype(dtype)).argmax() for image in stored["images"]])
    scores = {
        "top1": np.mean(answers == stored["labels"]),
        "agreement": np.mean(answers == stored["answers"]),
    }
images = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
serve(lambda: {"seconds": time_calls(lambda: run(images), 0.15).median_ms / 1000}, **scores)
