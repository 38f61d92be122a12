"""Pretrained networks on real photos."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

from keras_resnet import Classifier, export
from keras_resnet.card import stored_card
from keras_resnet.data.images import load_image

LEAST_AGREEMENT = {"resnet18": 0.97, "resnet50": 0.985}


@pytest.fixture(scope="module", params=LEAST_AGREEMENT)
def report(request, shared, tmp_path_factory):
    out = tmp_path_factory.mktemp(request.param)
    return export.to_folder(
        request.param, out, formats=["onnx", "tflite"], int8=shared / "data/imagenet-sample"
    )


def test_int8_is_small_and_gives_the_float_label(report):
    files = {(file.format, file.precision): file for file in report.files}
    for format in ("onnx", "tflite"):
        full, int8 = files[format, "float32"], files[format, "int8"]
        assert (int8.calibration_pictures, int8.pictures) == (100, 249)
        assert full.max_difference < 1e-4
        assert int8.agreement >= LEAST_AGREEMENT[report.model]
        assert int8.accuracy >= 0.99 * full.accuracy
        assert int8.bytes <= 0.27 * full.bytes
        assert not int8.float_tensors


# MediaPipe reports its use to Google and has no switch for that, so its process gives up sockets first.
MEDIAPIPE = """
import ctypes, errno, json, sys

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
ALLOW, REFUSE = 0x7FFF0000, 0x50000 | errno.EACCES
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
assert seccomp.seccomp_rule_add(rules, REFUSE, seccomp.seccomp_syscall_resolve_name(b"socket"), 0) == 0
assert seccomp.seccomp_load(rules) == 0

import mediapipe, numpy
from mediapipe.tasks.python.vision import ImageClassifier

pictures = numpy.load(sys.argv[1])
for path in sys.argv[2:]:
    with ImageClassifier.create_from_model_path(path) as classifier:
        images = {name: mediapipe.Image(mediapipe.ImageFormat.SRGB, pictures[name]) for name in pictures}
        best = {name: classifier.classify(x).classifications[0].categories[0] for name, x in images.items()}
    print(json.dumps({name: [one.category_name, one.score] for name, one in best.items()}))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="keeps MediaPipe offline through seccomp")
def test_mediapipe_names_a_golden_retriever(report, shared, python, tmp_path):
    picture = shared / "data/odd-images/same-picture/reference.png"
    paths = [file.path for file in report.files if file.format == "tflite"]
    whole = np.array(Image.open(picture).convert("RGB"))
    height, width, _ = whole.shape
    square = whole[(height - width) // 2 :][:width]
    np.savez(
        tmp_path / "p.npz",
        square=square,
        prepared=load_image(picture, stored_card(paths[0]).resize),
    )
    done = python("-c", MEDIAPIPE, tmp_path / "p.npz", *paths)
    for path, line in zip(paths, done.stdout.splitlines(), strict=True):
        found, ours = json.loads(line), Classifier.load(path).predict([picture])[0][0]
        assert found["prepared"] == ["golden retriever", pytest.approx(ours.probability, abs=0.01)]
        assert found["square"][0] == "golden retriever"
