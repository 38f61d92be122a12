"""Pretrained networks on real photos."""

import json

import pytest

from keras_resnet import export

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


def test_mediapipe_names_a_golden_retriever(report, shared, python):
    program = """
import json, sys
import mediapipe, numpy
from mediapipe.tasks.python.vision import ImageClassifier
from PIL import Image

image = mediapipe.Image(mediapipe.ImageFormat.SRGB, numpy.array(Image.open(sys.argv[1]).convert("RGB")))
for path in sys.argv[2:]:
    with ImageClassifier.create_from_model_path(path) as classifier:
        best = classifier.classify(image).classifications[0].categories[0]
    print(json.dumps([best.category_name, best.score]))
"""
    picture = shared / "data/odd-images/same-picture/reference.png"
    done = python("-c", program, picture, *(file.path for file in report.files if file.format == "tflite"))
    (full, full_score), (int8, int8_score) = map(json.loads, done.stdout.splitlines())
    assert full == int8 == "golden retriever"
    assert int8_score == pytest.approx(full_score, abs=0.1)
