"""What the command writes, as the tools on the receiving side see it."""

import io
import json
import shutil
import sys
import zipfile

import numpy as np
import onnx
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils
from mediapipe.tasks.metadata.metadata_schema_py_generated import ModelMetadataT
from PIL import Image

from keras_resnet import Classifier, ResizeRule, export
from keras_resnet.data.images import load_image

ONNX = ["model.onnx", "model.float16.onnx", "model.int8.onnx"]
TFLITE = ["model.tflite", "model.float16.tflite", "model.int8.tflite"]
MODELS = [*ONNX, *TFLITE, "savedmodel"]
DIGITS = ["zero", "one", "two", "three", "four"]


def test_the_command_writes_its_files_and_says_little(exported):
    out, done = exported
    assert {path.name for path in out.iterdir()} == {*MODELS, "labels.txt", "report.json"}
    assert (out / "labels.txt").read_text().splitlines() == DIGITS
    assert {line.split()[0] for line in done.stdout.splitlines()[1:8]} == set(MODELS)
    assert all(line.startswith(("Calibrating", "Writing", "model.int8")) for line in done.stderr.splitlines())


@pytest.mark.parametrize("name", MODELS)
def test_the_report_holds_what_anyone_can_measure(name, exported, trained, digits, run_file):
    out, (images, labels) = exported[0], (part[300:] for part in digits)
    entry = json.loads((out / "report.json").read_text())["files"][name]
    found, expected = run_file(out / name, images)["probabilities"], trained(images).numpy()
    assert entry["pictures"] == 200
    assert (
        entry["accuracy"] == np.mean(found.argmax(axis=1) == labels) >= 0.99 * entry["float_accuracy"] > 0.8
    )
    assert entry["agreement"] == np.mean(found.argmax(axis=1) == expected.argmax(axis=1))
    assert entry["max_difference"] == pytest.approx(np.abs(found - expected).max(), abs=1e-4)
    assert entry["calibration_pictures"] == (100 if "int8" in name else None)
    assert entry["latency_ms"] > 0
    assert any(operator.lower().startswith("conv") for operator in entry["operators"])
    assert not any("norm" in operator.lower() or "Flex" in operator for operator in entry["operators"])
    if name != "savedmodel":
        assert entry["bytes"] == (out / name).stat().st_size


@pytest.mark.parametrize("name", MODELS)
def test_one_file_copied_anywhere_is_enough(name, exported, photos, tmp_path):
    (shutil.copytree if name == "savedmodel" else shutil.copy)(exported[0] / name, tmp_path / name)
    pictures = sorted((photos / "val" / "zero").iterdir())[:3]
    assert [best[0].label for best in Classifier.load(tmp_path / name).predict(pictures)] == ["zero"] * 3


@pytest.mark.parametrize("name", ONNX)
def test_onnx_passes_the_checker_and_runs_in_openvino(name, exported, digits, run_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)  # or importing it reports to Intel
    import openvino

    path, images = exported[0] / name, np.float32(digits[0][300:])
    onnx.checker.check_model(path, full_check=True)
    found = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})({"image": images})
    exact = run_file(exported[0] / "model.onnx", images)["probabilities"]
    theirs, ours = (np.abs(x["probabilities"] - exact).mean() for x in (found, run_file(path, images)))
    assert theirs < 1.25 * ours + 1e-6


def test_int8_tflite_has_no_float_tensor(exported):
    interpreter = Interpreter(str(exported[0] / "model.int8.tflite"))
    assert {tensor["dtype"] for tensor in interpreter.get_tensor_details()} == {np.uint8, np.int8, np.int32}
    (image,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    assert (image["name"], image["dtype"], image["quantization"]) == ("image", np.uint8, (1, 0))
    assert (scores["name"], list(image["shape_signature"])) == ("probabilities", [1, 32, 32, 3])
    report = json.loads((exported[0] / "report.json").read_text())
    assert "FULLY_CONNECTED" not in report["files"]["model.int8.tflite"]["operators"]


@pytest.mark.parametrize("name", TFLITE)
def test_tflite_metadata_follows_the_schema(name, exported):
    model = flatbuffer_utils.read_model(exported[0] / name)
    (entry,) = (entry for entry in model.metadata if entry.name == b"TFLITE_METADATA")
    (subgraph,) = ModelMetadataT.InitFromPackedBuf(
        bytes(model.buffers[entry.buffer].data), 0
    ).subgraphMetadata
    (image,), (scores,) = subgraph.inputTensorMetadata, subgraph.outputTensorMetadata
    assert (image.processUnits[0].options.mean, image.processUnits[0].options.std) == ([0], [1])
    assert (
        image.content.contentProperties.colorSpace,
        image.content.contentProperties.defaultSize.width,
    ) == (1, 32)
    labels = zipfile.ZipFile(exported[0] / name).read(scores.associatedFiles[0].name.decode())
    assert labels.decode().splitlines() == DIGITS


def test_a_line_break_in_a_label_shifts_no_other(trained, tmp_path):
    labels = ["a\nb", "007", "ünï", "d", "e"]
    export.to_folder(trained, tmp_path, formats=["onnx"], labels=labels)
    assert (tmp_path / "labels.txt").read_text().splitlines() == ["a b", "007", "ünï", "d", "e"]
    assert list(Classifier.load(tmp_path / "model.onnx").labels) == labels


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_the_encoded_signature_reads_pictures_as_the_package_does(interpolation, trained, digits, tmp_path):
    rule = ResizeRule((32, 40), 0.9, interpolation)
    export.to_savedmodel(trained, tmp_path / "saved", resize=rule)
    files = []
    for orientation in range(1, 10):
        picture = Image.fromarray(digits[0][orientation]).resize((50 + 3 * orientation, 71 - 2 * orientation))
        exif, file = Image.Exif(), io.BytesIO()
        exif[0x0112], exif.endian = orientation, "<>"[orientation % 2]
        picture.save(file, **({"format": "JPEG", "exif": exif} if orientation < 9 else {"format": "PNG"}))
        files.append(file.getvalue())
    loaded = tf.saved_model.load(tmp_path / "saved")
    found = loaded.signatures["serving_encoded"](image_bytes=tf.constant(files))["probabilities"]
    expected = loaded.serve(np.float32([load_image(file, rule) for file in files]))["probabilities"]
    np.testing.assert_allclose(found, expected, atol=0.03)


@pytest.mark.parametrize(("batch", "first", "opset"), [("4", 4, 13), ("dynamic", -1, 18)])
def test_size_batch_and_opset(batch, first, opset, cli, model_file, photos, tmp_path):
    options = ["--size", "36x34", "--batch", batch, "--opset", opset, "--int8", photos]
    cli("export", model_file, "--out", tmp_path, "--min-accuracy-kept", 0.9, *options)
    for name in ("model.onnx", "model.int8.onnx"):
        model = onnx.load(tmp_path / name)
        (image,) = model.graph.input
        assert [d.dim_value or -1 for d in image.type.tensor_type.shape.dim] == [first, 36, 34, 3]
        assert [entry.version for entry in model.opset_import] == [opset]
    for name in ("model.tflite", "model.int8.tflite"):
        (image,) = Interpreter(str(tmp_path / name)).get_input_details()
        assert list(image["shape_signature"]) == [first, 36, 34, 3]
    for name in ("savedmodel", "model.int8.tflite"):
        assert len(Classifier.load(tmp_path / name).predict(sorted((photos / "val/one").iterdir())[:5])) == 5


def test_importing_the_exporter_starts_no_framework(python):
    loaded = python("-c", "import sys, keras_resnet.export, keras_resnet.cli.export; print(*sys.modules)")
    assert not {"keras", "tensorflow", "onnx", "onnxruntime"} & set(loaded.stdout.split())
