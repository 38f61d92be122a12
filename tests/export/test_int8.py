"""Quantisation, its check of itself, and its recovery."""

import platform
import shutil
import subprocess
import sys

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.tools import flatbuffer_utils
from hypothesis import given
from hypothesis import strategies as st
from keras import layers

from keras_resnet import Card, InputError, ResizeRule, export
from keras_resnet.export.formats import FORMATS
from keras_resnet.export.graph.execute import Executor
from keras_resnet.export.graph.nodes import Weights
from keras_resnet.export.int8.calibrate import Moments, calibrate
from keras_resnet.export.int8.equalise import equalise
from keras_resnet.export.int8.pictures import choose_pictures
from keras_resnet.export.int8.quantise import quantise
from keras_resnet.export.int8.rounding import round_weights
from keras_resnet.export.options import Options
from keras_resnet.export.traced import trace_model

WRITERS = [(export.to_onnx, "m.onnx"), (export.to_tflite, "m.tflite")]


@pytest.mark.parametrize(
    "fields", [{}, {"variant": "v2"}, {"shortcut": "A"}, {"bottleneck": True, "groups": 4}]
)
def test_equalising_changes_weights_but_not_answers(fields, tiny, digits):
    graph, images = trace_model(tiny(**fields), Options()).graph, digits[0][:16]
    equalised, _ = equalise(graph, calibrate(graph, images), 1.0)
    changed = [
        not np.allclose(node.weights.kernel, equalised.nodes[name].weights.kernel)
        for name, node in graph.nodes.items()
        if node.weights
    ]
    assert sum(changed) >= len(changed) - 1  # padding with channels, in shortcut A, pins the last stream
    np.testing.assert_allclose(*(Executor(g)(images)["probabilities"] for g in (graph, equalised)), atol=1e-5)


@given(inputs=st.sampled_from([3, 4, 30]), groups=st.integers(1, 3), seed=st.integers(0, 99))
def test_rounded_weights_cannot_saturate_and_beat_plain_rounding(inputs, groups, seed):
    random = np.random.default_rng(seed)
    width = 9 * inputs
    mixing = random.normal(size=(groups, width // 3, width))
    patches = np.float32(1 + random.normal(size=(groups, 2000, width // 3)) @ mixing)
    moments = Moments(patches.mean(axis=1), np.float32([np.cov(group.T) for group in patches]), 2000)
    exact = Weights(
        np.float32(random.normal(0.5, 1, (3, 3, inputs, 8 * groups))), np.zeros(8 * groups, "f4"), groups
    )
    rounded = round_weights(exact, moments, np.zeros(8 * groups))

    whole = (rounded.kernel / rounded.step).reshape(width, -1)
    np.testing.assert_allclose(whole, np.rint(whole), atol=1e-3)
    pairs = whole[:-1] + whole[1:] if inputs % 2 else whole[::2] + whole[1::2]
    assert 255 * np.abs(np.rint(pairs)).max() < 2**15
    assert np.abs(np.rint(whole)).max() <= 127

    def error(kernel, bias):
        difference = (kernel - exact.kernel).reshape(width, groups, -1).transpose(1, 0, 2)
        return np.square(patches @ difference + bias.reshape(groups, 1, -1)).mean()

    plain = np.rint(exact.kernel / rounded.step) * rounded.step
    assert error(rounded.kernel, rounded.bias) < 0.6 * error(plain, exact.bias)


def test_both_converters_keep_our_ranges_and_rounding(tiny, digits, tmp_path):
    graph = trace_model(tiny(variant="v2"), Options()).graph
    quantised = quantise(graph, calibrate(graph, digits[0][:32]), 1.0, 10.0).rounded
    for name in ("onnx", "tflite"):
        FORMATS[name].writer.write(quantised, tmp_path / f"m.{name}", None, Options())
    in_onnx = [onnx.numpy_helper.to_array(t) for t in onnx.load(tmp_path / "m.onnx").graph.initializer]
    model = flatbuffer_utils.read_model(tmp_path / "m.tflite")
    scales = [tensor.quantization.scale for tensor in model.subgraphs[0].tensors]
    in_tflite = [
        np.frombuffer(bytes(buffer.data), np.int8) for buffer in model.buffers if buffer.data is not None
    ]

    def among(values, arrays):
        return any(
            np.size(a) == np.size(values) and np.allclose(np.ravel(a), np.ravel(values), atol=0)
            for a in arrays
        )

    for node in list(quantised.nodes.values())[1:]:
        assert among(node.quant.scale, in_onnx) and among(
            node.quant.scale, [s for s in scales if s is not None]
        )
        if node.op == "conv":
            whole = np.rint(node.weights.kernel / node.weights.step)
            assert among(whole.transpose(3, 2, 0, 1), in_onnx) and among(
                whole.transpose(3, 0, 1, 2), in_tflite
            )


def test_onnx_runtime_runs_every_layer_in_integers(exported, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(exported[0] / "model.int8.onnx", options)
    operators = {node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node}
    assert {"QLinearConv", "QLinearAdd", "QGemm"} <= operators
    assert not {"Conv", "FusedConv", "Gemm", "MatMul", "DequantizeLinear"} & operators


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 saturates")
def test_int8_gives_the_same_answers_without_vnni(exported, digits, run_file, missing, tmp_path):
    if not shutil.which("valgrind"):
        missing("valgrind is not on PATH")
    # Valgrind shows the program a processor with AVX2 and nothing newer.
    images = np.concatenate([digits[0][300:310], np.full((1, 32, 32, 3), 255, np.uint8)])
    np.save(tmp_path / "images.npy", images)
    program = """
import sys, numpy as np, onnxruntime
from ai_edge_litert.interpreter import Interpreter
assert not np._core._multiarray_umath.__cpu_features__["AVX512VNNI"]
images = np.load("images.npy")
runner = Interpreter(f"{sys.argv[1]}/model.int8.tflite").get_signature_runner()
np.save("tflite.npy", [runner(image=image[None])["probabilities"][0] / 256 for image in images])
session = onnxruntime.InferenceSession(f"{sys.argv[1]}/model.int8.onnx")
np.save("onnx.npy", session.run(None, {"image": np.float32(images)})[0])
"""
    subprocess.run(
        ["valgrind", "-q", "--tool=none", sys.executable, "-c", program, exported[0]],
        cwd=tmp_path,
        check=True,
    )
    for kind in ("onnx", "tflite"):
        here = run_file(exported[0] / f"model.int8.{kind}", images)["probabilities"]
        np.testing.assert_allclose(np.load(tmp_path / f"{kind}.npy"), here, atol=0.01)


@pytest.fixture(scope="module")
def fragile(fit_head):
    """One tensor is a small signal on a large offset, which no int8 range can hold."""
    keras.utils.set_random_seed(0)
    offset = np.linspace(-3000, 3000, 16)[:, None, None].astype(np.float32)
    stack = [
        layers.Conv2D(8, 3, 2, "same", activation="relu"),
        layers.Lambda(lambda x: x + offset, name="up"),
        layers.Lambda(lambda x: x - offset, name="down"),
        *(layers.Conv2D(24, 3, stride, "same", activation="relu") for stride in (2, 2, 1, 1, 1)),
        layers.Flatten(),
        layers.Dense(5, "softmax"),
    ]
    return fit_head(keras.Sequential([keras.Input((32, 32, 3)), layers.Rescaling(1 / 255), *stack]))


@pytest.mark.parametrize(("write", "name"), WRITERS)
def test_a_sensitive_tensor_is_found_and_kept_in_float(write, name, fragile, digits, run_file, tmp_path):
    images, labels = digits
    file = write(
        fragile, tmp_path / name, int8=(images[:300], labels[:300]), preprocess="none", labels=range(5)
    )
    assert file.accuracy > 0.9
    assert file.float_tensors[0].split("/")[-2] == "up"
    assert file.accuracy >= 0.99 * file.float_accuracy
    assert np.mean(run_file(file.path, images[300:])["probabilities"].argmax(axis=1) == labels[300:]) > 0.9


def test_int8_that_cannot_be_saved_is_an_error_and_leaves_nothing(fit_head, digits, tmp_path):
    offset = np.linspace(-100, 100, 8 * 8 * 3).reshape(8, 8, 3).astype(np.float32)
    stack = [layers.Lambda(lambda x, by=by: x + by * offset) for by in (1, 1, 1, 1, 1, 1, 1, -7)]
    head = [layers.Flatten(), layers.Dense(5, "softmax")]
    start = [keras.Input((32, 32, 3)), layers.AveragePooling2D(4), layers.Rescaling(1 / 255)]
    model = fit_head(keras.Sequential([*start, *stack, *head]))
    with pytest.raises(export.ExportError, match=r"model.int8.onnx was not written.*agrees.*float16"):
        export.to_folder(model, tmp_path / "out", formats=["onnx"], int8=digits[0][:100], preprocess="none")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("white", "kept"), [(0, 40), (1, 39), (3, 37), (10, 40)])
def test_rare_wild_pictures_do_not_set_the_ranges(white, kept):
    model = keras.Sequential(
        [keras.Input((2, 2, 3)), layers.Flatten(), layers.Dense(2, "relu"), layers.Dense(2, "softmax")]
    )
    model.layers[1].set_weights([np.array([[0.001, 1]] * 12), np.array([0, -2500])])
    images = np.random.default_rng(0).integers(50, 150, (40, 2, 2, 3), np.uint8)
    images[:white] = 255
    extents = calibrate(trace_model(model, Options(preprocess="none")).graph, images).extents
    assert {len(extent.peaks) for extent in extents.values()} == {kept}
    assert (max(extent.peaks.max() for extent in extents.values()) > 500) == (white == 10)


def test_a_network_with_silent_branches(tiny, fit_head, digits, tmp_path):
    model = tiny()
    for weight in model.get_layer("stage1_block1_norm2").weights[:2]:
        weight.assign(np.zeros(weight.shape))
    report = export.to_folder(
        fit_head(model), tmp_path, formats=["onnx", "tflite"], int8=digits[0][:200], min_agreement=0.93
    )
    assert not any(file.float_tensors for file in report.files)


def test_unlabelled_pictures_are_judged_by_agreement(model_file, photos, tmp_path):
    shutil.copytree(photos / "val" / "two", tmp_path / "loose")
    count = len(list((tmp_path / "loose").iterdir()))
    (tmp_path / "loose" / "cut.png").write_bytes(b"\x89PNG")
    file = export.to_onnx(model_file, tmp_path / "m.onnx", int8=tmp_path / "loose")
    assert (file.accuracy, file.calibration_pictures + file.pictures) == (None, count)
    assert file.agreement >= 0.97


@given(count=st.integers(1, 60), copies=st.integers(1, 3))
def test_no_picture_both_calibrates_and_checks(count, copies):
    images = np.random.default_rng(0).integers(0, 256, (count, 4, 4, 3), np.uint8).repeat(copies, axis=0)
    card = Card(("a", "b"), ResizeRule((4, 4), 1.0))
    if count < 20:
        with pytest.raises(InputError, match="too few pictures"):
            choose_pictures(images, card, Options())
    else:
        chosen = choose_pictures(images, card, Options())
        assert len({image.tobytes() for image in (*chosen.calibration, *chosen.check)}) == count
        assert len(chosen.calibration) + len(chosen.check) == count
