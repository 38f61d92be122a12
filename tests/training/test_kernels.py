"""Each fast path must equal the plain one."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import keras_resnet
from keras_resnet import RECIPES, Spec, compile_model, use_fast_kernels
from keras_resnet.training.kernels import convolutions

IMAGES = np.random.default_rng(0).uniform(0, 255, (8, 7, 7, 3)).astype("float32")
TARGETS = np.eye(3, dtype="float32")[np.arange(8) % 3]


def trained(recipe, fast):
    keras.utils.set_random_seed(0)
    model = keras_resnet.ResNet(Spec((1, 1), (4, 8), stem="cifar"), input_shape=(7, 7, 3), classes=3)
    keras_resnet.freeze(model, 0)
    compile_model(model, recipe, 1, steps=3)
    if fast:
        use_fast_kernels(model)
    return model, model.fit(IMAGES, TARGETS, epochs=3, shuffle=False, verbose=0).history["loss"]


@pytest.mark.parametrize("name", ["cifar", "finetune"])
def test_fast_kernels_train_like_the_stock_ones_and_save_as_them(name, tmp_path, monkeypatch):
    monkeypatch.setattr(convolutions, "FEWEST_WEIGHTS", 1)
    recipe = RECIPES[name].override(weight_decay=0.05)
    (stock, stock_losses), (fast, losses) = trained(recipe, False), trained(recipe, True)
    assert losses == pytest.approx(stock_losses, abs=1e-5)
    for ours, theirs in zip(fast.get_weights(), stock.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)

    graph = tf.function(fast.train_step).get_concrete_function((IMAGES, TARGETS)).graph
    operations = {operation.type for operation in graph.get_operations()}
    assert {"FusedBatchNormV3", "ExtractImagePatches"} <= operations

    fast.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert all(type(part).__module__.startswith("keras.") for part in (*loaded.layers, loaded.optimizer))
    np.testing.assert_allclose(loaded(IMAGES), fast(IMAGES), atol=1e-5)


def test_a_model_with_fast_kernels_exports_like_the_stock_one(tmp_path, monkeypatch):
    monkeypatch.setattr(convolutions, "FEWEST_WEIGHTS", 1)
    model = keras_resnet.ResNet(Spec((1, 1), (4, 8), stem="cifar"), input_shape=(7, 7, 3), classes=3)
    stock = keras_resnet.export.to_onnx(model, tmp_path / "stock.onnx")
    use_fast_kernels(model)
    assert keras_resnet.export.to_onnx(model, tmp_path / "fast.onnx").operators == stock.operators


PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 3))


@given(PAIRS, PAIRS, st.tuples(st.integers(3, 8), st.integers(3, 8)), st.sampled_from(["same", "valid"]))
def test_a_multiplied_out_gradient_is_tensorflows(kernel, strides, size, padding):
    x = tf.random.stateless_normal((2, *size, 256), (0, 0))
    layer, gradients = keras.layers.Conv2D(128, kernel, strides, padding), []
    for _ in range(2):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(tf.sin(layer(x)))
        gradients.append(tape.gradient(loss, [x, layer.kernel]))
        convolutions.multiply_out_gradient(layer)
    assert "convolution_op" in vars(layer)
    for stock, ours in zip(*gradients, strict=True):
        np.testing.assert_allclose(ours, stock, atol=1e-4)


@pytest.mark.parametrize("options", [{"variant": "v1d"}, {"variant": "v2"}, {"groups": 2, "base_width": 32}])
def test_bfloat16_trains_like_float32(options, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 128, (32, 16, 16, 3), np.uint8)
    pixels[::2, ..., 0] += 100
    data = {"train": (pixels, np.arange(32) % 2), "test": (pixels[:8] + 1, np.arange(8) % 2)}
    spec, settings = Spec((1, 1), (4, 8), bottleneck=True, **options), {"steps": 3, "batch_size": 16}
    halved, exact = (
        keras_resnet.train(
            data, spec, tmp_path / name, recipe="tricks", weights=None, precision=name, **settings
        )
        for name in ("mixed_bfloat16", "float32")
    )
    assert halved.history[-1]["loss"] != exact.history[-1]["loss"]
    assert halved.history[-1]["loss"] == pytest.approx(exact.history[-1]["loss"], rel=0.02)
    assert {layer.compute_dtype for layer in halved.load_model().layers} == {"float32"}


def test_streams_leave_no_tuner_for_fit_to_wait_for():
    data = keras_resnet.open_dataset((IMAGES, np.arange(8) % 3))
    batches = keras_resnet.TrainingBatches(data.train, 3, keras_resnet.ResizeRule((7, 7)), 4)
    assert batches.stream().options().autotune.enabled is False


@pytest.mark.parametrize("channels", [3, 4, 12])
def test_a_narrow_projection_gets_its_true_gradient(channels):
    x = np.random.default_rng(0).normal(size=(4, 14, 14, channels)).astype("float32")
    model = keras.Sequential([keras.Input(x.shape[1:]), projection := keras.layers.Conv2D(8, 1, 2)])
    use_fast_kernels(model)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(x) ** 2) / 2
    pixels = x[:, ::2, ::2].reshape(-1, channels)
    expected = pixels.T @ pixels @ projection.kernel.numpy()[0, 0]
    np.testing.assert_allclose(tape.gradient(loss, projection.kernel)[0, 0], expected, atol=1e-3)


@pytest.mark.parametrize(("flags", "batch"), [({"avx2"}, 2), ({"avx2", "avx512f"}, 1)])
def test_a_lone_picture_is_paired_where_onednn_would_crawl(flags, batch, monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    monkeypatch.setattr(keras_resnet.environment, "processor_has", flags.__contains__)
    model = keras_resnet.ResNet(Spec((1,), (4,), stem="cifar"), input_shape=(7, 7, 3), classes=3)
    expected, seen = model(IMAGES)[:1], []
    monkeypatch.setattr(model, "predict_on_batch", lambda x: seen.append(len(x)) or model(x))
    classifier = keras_resnet.Classifier(model, resize=keras_resnet.ResizeRule((7, 7), 1))
    np.testing.assert_allclose(classifier.runtime(IMAGES[:1]), expected, atol=1e-6)
    assert seen[-1] == batch
