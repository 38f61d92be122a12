"""`export --platform`, against each device's own tools."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from tflite_micro.python.tflite_micro import runtime as micro

import keras_resnet
from keras_resnet import Classifier, InputError, Spec, export
from keras_resnet.export.platforms import PLATFORMS, tensorrt

NAMES = ['a "b" */ \\ ??/', "犬\n"]
ROUGH = {"min_accuracy_kept": 0.97}  # as one of the hundred pictures is a whole percent
FIRMWARE = """
#include <cstdio>
#include "model_data.h"
struct Resolver { %s };
int main() {
  Resolver resolver;
  AddModelOperators(resolver);
  for (int i = 0; i < kModelLabelCount; i++) std::printf("%%s|", kModelLabels[i]);
  std::fwrite(kModelData, 1, kModelDataBytes, stdout);
}
"""
# As TFLite Micro's MicroMutableOpResolver names them.
METHODS = (
    "Add",
    "Conv2D",
    "DepthwiseConv2D",
    "Logistic",
    "MaxPool2D",
    "Mean",
    "Pad",
    "Reshape",
    "Softmax",
    "EthosU",
)


def train(digits, labels, out, **options):
    data = {"train": (digits[0][:400], labels[:400]), "test": (digits[0][400:], labels[400:])}
    settings = {
        "recipe": "tricks",
        "epochs": 6,
        "batch_size": 16,
        "augment": "none",
        "flip": False,
        "mixup": 0.0,
    }
    spec = Spec((1, 1, 1), (16, 24, 32))
    return keras_resnet.train(data, spec, out, stem="imagenet", **settings, **options), data


@pytest.fixture(scope="module")
def two_classes(digits, tmp_path_factory):
    return train(digits, [NAMES[label % 2] for label in digits[1]], tmp_path_factory.mktemp("two"))


def compiled(folder, missing):
    """The labels and the model that a program built from the C++ files holds."""
    if not shutil.which("g++"):
        missing("g++ is not on PATH")
    (folder / "main.cc").write_text(FIRMWARE % "".join(f"void Add{name}() {{}}" for name in METHODS))
    subprocess.run(
        ["g++", "-trigraphs", "-Wall", "-Werror", "main.cc", "model_data.cc"], cwd=folder, check=True
    )
    count = int((folder / "model_data.h").read_text().partition("kModelLabelCount = ")[2].partition(";")[0])
    *labels, content = subprocess.check_output([folder / "a.out"]).split(b"|", count)
    return [label.decode() for label in labels], content


@pytest.mark.parametrize("case", ["five classes", "two classes and unknown"])
def test_a_microcontroller_gives_literts_answers_in_the_stated_arena(
    case, request, digits, missing, tmp_path
):
    model, data = (
        request.getfixturevalue("two_classes")
        if "two" in case
        else map(request.getfixturevalue, ("model_file", "photos"))
    )
    report = export.to_folder(model, tmp_path, platform="microcontroller", int8=data, **ROUGH)
    classifier, arena = Classifier(report.files[0].path), report.platform["arena_bytes"]
    labels, content = compiled(tmp_path, missing)
    assert (tuple(labels), len(content)) == (classifier.labels, report.platform["flash_bytes"])
    tensors = Interpreter(model_content=content).get_tensor_details()
    assert {tensor["dtype"] for tensor in tensors} == {np.int8, np.int32}

    interpreter, found = micro.Interpreter.from_bytes(content, arena_size=arena), []
    for image in digits[0][400:]:
        interpreter.set_input(np.int8(image[None].astype(int) - 128), 0)
        interpreter.invoke()
        found.append(
            [(interpreter.get_output(n)[0] + 128.0) / 256 for n in range(1 + classifier.tells_unknown)]
        )
    expected, unknown = classifier.outputs(digits[0][400:])
    assert np.mean([row[0].argmax() for row in found] == expected.argmax(axis=1)) >= 0.99
    assert np.abs([row[0] for row in found] - expected).mean() < 0.01
    assert "two" not in case or np.mean([row[1][0] > 0.5 for row in found] == unknown) >= 0.98
    with pytest.raises(RuntimeError):
        micro.Interpreter.from_bytes(content, arena_size=arena - 1024)


def test_a_number_leaves_a_microcontroller_in_int8(digits, tmp_path):
    run, data = train(digits, digits[1] + 10.5, tmp_path / "run")
    (file,) = export.to_folder(
        run, tmp_path / "dist", platform="microcontroller", int8=data, min_accuracy_kept=0.95
    ).files
    assert {end["dtype"] for end in Interpreter(str(file.path)).get_output_details()} == {np.int8}
    assert (
        np.abs(
            Classifier(file.path).probabilities(digits[0]) - Classifier(run).probabilities(digits[0])
        ).mean()
        < 0.1
    )


def test_vela_puts_every_operator_on_the_npu(two_classes, missing, tmp_path):
    run, data = two_classes
    report = export.to_folder(run, tmp_path, platform="ethos-u", int8=data, **ROUGH)
    assert set(export.formats.TFLITE.writer.operators(tmp_path / "model_vela.tflite")) == {"CUSTOM"}
    assert compiled(tmp_path, missing)[1] == (tmp_path / "model_vela.tflite").read_bytes()
    assert 0 < json.loads((tmp_path / "report.json").read_bytes())["platform"]["estimated_ms"] < 10
    assert "AllocateTensors" in report.usage


def test_tensorrt_gets_a_symmetric_file_and_would_refuse_the_usual_one(two_classes, exported, tmp_path):
    run, data = two_classes
    (file,) = export.to_folder(run, tmp_path, platform="jetson", int8=data, **ROUGH).files
    assert file.agreement >= 0.98 and file.operators["QuantizeLinear"] > 10
    assert list(tensorrt.broken_rules(file.path)) == []
    assert set(tensorrt.broken_rules(exported[0] / "model.int8.onnx")) == {
        "a tensor is uint8, not int8",
        "a tensor is int32, not int8",
        "a zero point is not 0",
        "weights are stored as integers",
    }


def test_a_runs_own_data_calibrates_and_the_printed_lines_work(make_photos, cli, python, tmp_path):
    photos = make_photos(tmp_path / "photos", {"cat": 60, "dog": 60})
    run = keras_resnet.train(
        photos, Spec((1,), (8,), stem="cifar"), tmp_path / "run", recipe="tricks", steps=40, batch_size=16
    )
    said = cli("export", run, "--out", tmp_path / "pi", "--platform", "raspberry-pi").stdout
    _, *command, _ = said.splitlines()[-1].split()
    assert command == ["run_litert.py", "model.int8.tflite"]
    answer = json.loads(python(*command, photos / "dog/0.png", cwd=tmp_path / "pi").stdout)
    assert answer["predictions"][0]["label"] == "dog"


def test_a_platforms_files_follow_the_rules_of_the_folder(model_file, tiny, tmp_path):
    export.to_folder(model_file, tmp_path, platform="raspberry-pi")
    export.to_folder(model_file, tmp_path, platform="tensorrt")
    assert (tmp_path / "run_litert.py").exists()
    usage = export.to_folder(model_file, tmp_path, platform="ios").usage
    assert "ResizeRule(width: 32, height: 32, crop: 1.0,\n    stretch: false," in usage
    assert not (tmp_path / "run_litert.py").exists()  # as the file that it went with was replaced
    (tmp_path / "ResizeRule.kt").write_text("// mine now")
    with pytest.raises(InputError, match=r"ResizeRule\.kt is not from an earlier export"):
        export.to_folder(model_file, tmp_path, platform="android")
    export.to_folder(tiny(), tmp_path, formats="onnx")
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "ResizeRule.kt",
        "labels.txt",
        "model.onnx",
        "report.json",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"platform": "pi"}, "not one of 'raspberry-pi'"),
        ({"platform": "microcontroller"}, "takes only int8"),
        ({"platform": "web", "formats": ["tflite"]}, "chooses its own format"),
        ({"symmetric": True}, "only for onnx"),
    ],
)
def test_refusals(options, message, model_file, tmp_path):
    with pytest.raises(InputError, match=message):
        export.to_folder(model_file, tmp_path, **options)


def test_the_help_and_the_manual_name_every_platform(cli, project):
    for text in (
        "".join(cli("export", "--help").stdout.split()),
        (project / "docs/deploying.md").read_text("utf-8"),
    ):
        assert [name for name in PLATFORMS if name not in text] == []
