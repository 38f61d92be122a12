"""Every kind of network gives Keras's outputs in every format."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import layers

from keras_resnet import ResNet, Spec, export
from keras_resnet.export.graph.execute import Executor
from keras_resnet.export.options import Options
from keras_resnet.export.traced import trace_model

CLASSIFIERS = {
    "v1": {"variant": "v1", "bottleneck": True},
    "v1b": {},
    "v1c": {"variant": "v1c"},
    "v1d": {"variant": "v1d", "bottleneck": True},
    "v2": {"variant": "v2", "bottleneck": True},
    "resnext": {"bottleneck": True, "groups": 4, "base_width": 16},
    "shortcut A": {"shortcut": "A", "stem": "cifar"},
    "plain": {"residual": False},
    "stochastic depth": {"stochastic_depth": 0.5},
    "group norm": {"norm": "group", "widths": (32, 64)},
}
BACKBONES = {
    "dilated": ({"output_stride": 8, "bottleneck": True, "groups": 2}, ["features"]),
    "levels": ({"levels": ["C2", "C3", "C5"], "variant": "v1d"}, ["C2", "C3", "C5"]),
    "pooled": ({"pooling": "avg", "variant": "v2"}, ["features"]),
    "13 channels": ({"input_shape": (None, None, 13), "shortcut": "A"}, ["features"]),
}


def noise(*shape):
    return np.random.default_rng(1).integers(0, 256, shape).astype(np.float32)


@pytest.mark.parametrize("fields", CLASSIFIERS.values(), ids=CLASSIFIERS)
def test_a_classifier_matches_in_all_formats(fields, tiny, run_file, tmp_path):
    model, images = tiny(input_shape=(37, 45, 3), **fields), noise(2, 37, 45, 3)
    report = export.to_folder(model, tmp_path)
    assert len(report.files) == 3
    for file in report.files:
        np.testing.assert_allclose(run_file(file.path, images)["probabilities"], model(images), atol=1e-4)


@pytest.mark.parametrize(("options", "names"), BACKBONES.values(), ids=BACKBONES)
def test_a_backbone_matches_in_all_formats(options, names, lively, run_file, tmp_path):
    model = lively(ResNet(Spec((1, 1, 1, 2), (8, 8, 16, 16)), False, None, **options))
    for file in export.to_folder(model, tmp_path).files:
        assert not {"SPACE_TO_BATCH_ND", "SpaceToDepth", "SpaceToBatchND"} & set(file.operators)
        for size in [(224, 224)] if file.format == "tflite" else [(65, 48), (34, 99)]:
            images = noise(2, *size, model.input_shape[-1])
            found = run_file(file.path, images)
            assert sorted(found) == names
            for name, values in zip(names, keras.tree.flatten(model(images)), strict=True):
                np.testing.assert_allclose(found[name], values, atol=1e-4 * np.abs(values).max())


def test_grouped_convolutions_export_where_tensorflow_has_no_onednn(tiny, cli, tmp_path):
    tiny(**CLASSIFIERS["resnext"]).save(tmp_path / "m.keras")
    cli("export", tmp_path / "m.keras", "--out", tmp_path / "out", env={"TF_ENABLE_ONEDNN_OPTS": "0"})
    assert list((tmp_path / "out").glob("*/saved_model.pb"))


@pytest.mark.parametrize("name", ["v1d", "v2", "resnext", "shortcut A", "group norm"])
def test_int8_works_on(name, tiny, fit_head, digits, run_file, tmp_path):
    model, images = fit_head(tiny(**CLASSIFIERS[name])), digits[0]
    for write, path in ((export.to_onnx, tmp_path / "m.onnx"), (export.to_tflite, tmp_path / "m.tflite")):
        file = write(model, path, int8=images[:300], min_agreement=0.93)
        labels = run_file(path, images[300:])["probabilities"].argmax(axis=1)
        assert np.mean(labels == np.argmax(model(images[300:]), axis=1)) > 0.9
    if name != "group norm":
        assert "DEQUANTIZE" not in file.operators


convolutions = st.fixed_dictionaries(
    {
        "kernel_size": st.tuples(st.integers(1, 3), st.integers(1, 3)),
        "padding": st.sampled_from(["same", "valid"]),
        "activation": st.sampled_from([None, "relu"]),
        "use_bias": st.booleans(),
    }
)
steps = st.one_of(
    st.builds(
        lambda o, s, g: layers.Conv2D(6, strides=s, groups=g, **o),
        convolutions,
        st.integers(1, 2),
        st.sampled_from([1, 3]),
    ),
    st.builds(lambda o, d: layers.Conv2D(6, dilation_rate=d, **o), convolutions, st.integers(1, 3)),
    st.builds(
        lambda o, d: layers.DepthwiseConv2D(depth_multiplier=2, dilation_rate=d, **o),
        convolutions,
        st.integers(1, 2),
    ),
    st.builds(layers.ZeroPadding2D, st.tuples(*[st.tuples(st.integers(0, 2), st.integers(0, 1))] * 2)),
    st.builds(layers.MaxPooling2D, st.integers(2, 3), st.just(1), st.sampled_from(["same", "valid"])),
    st.builds(layers.BatchNormalization),
    st.builds(layers.Rescaling, st.sampled_from([-2.0, 0.5]), st.sampled_from([0.0, 3.0])),
    st.builds(layers.Activation, st.sampled_from(["relu", "relu6", "hard_swish"])),
    st.builds(layers.Lambda, st.just(lambda x: x[..., ::-1])),
)


@given(
    stack=st.lists(steps, min_size=3, max_size=5),
    skip=st.booleans(),
    size=st.sampled_from([(41, 40), (None, None)]),
)
def test_folding_changes_nothing(lively, stack, skip, size):
    tensors = [keras.Input((*size, 3))]
    for layer in stack:
        tensors.append(layer(tensors[-1]))
    # A second reader of a tensor must stop anything from being folded into it.
    model = lively(keras.Model(tensors[0], {"end": tensors[-1]} | ({"early": tensors[2]} if skip else {})))
    images = noise(2, 41, 40, 3) / 32 - 4
    found = Executor(trace_model(model, Options()).graph)(images)
    for name, values in model(images).items():
        np.testing.assert_allclose(found[name], values, atol=1e-5 * max(np.abs(values).max(), 1))
