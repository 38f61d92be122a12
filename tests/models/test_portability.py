"""Models train, and then open where this package cannot be imported."""

import keras
import numpy as np
import pytest

import keras_resnet
from keras_resnet import ResNet, Spec

RELOAD = """
import pathlib, sys
sys.modules["keras_resnet"] = None
import keras, numpy as np
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.keras")):
    model, expected = keras.saving.load_model(path), np.load(path.with_suffix(".npz"))
    assert all(type(step).__module__.startswith("keras.src.layers") or isinstance(step, keras.Model)
               for step in model.operations)
    for i, output in enumerate(keras.tree.flatten(model(expected["x"]))):
        np.testing.assert_allclose(output, expected[f"arr_{i}"], rtol=1e-5, atol=1e-6, err_msg=path.stem)
    print(path.stem)
"""
BACKBONE = {"include_top": False, "input_shape": (None, None, 3)}
CASES = {
    "v1": {"variant": "v1", "norm": "frozen"},
    "v1b": {"stochastic_depth": 0.2, "zero_init_residual": True},
    "v1c": {"variant": "v1c", "norm": "group", "shortcut": "C"},
    "v1d": {"variant": "v1d", "dtype": "mixed_bfloat16"},
    "v2": {"variant": "v2", "norm": "sync"},
    "resnext": {"groups": 2, "base_width": 32},
    "shortcut_a": {"shortcut": "A", "stem": "cifar", "bottleneck": False, "mean": np.full((17, 23, 3), 0.4)},
    "plain": {"residual": False},
    "dilated": {"output_stride": 4, **BACKBONE},
    "levels": {"levels": ["C1", "C2", "C3"], **BACKBONE},
}


def save_with_outputs(model, x, stem):
    model.save(stem.with_suffix(".keras"))
    np.savez(stem.with_suffix(".npz"), *keras.tree.flatten(model(x)), x=x)


def test_each_kind_takes_a_step_and_reloads_without_the_package(tmp_path, python):
    x = np.random.default_rng(0).uniform(0, 255, (4, 17, 23, 3)).astype("float32")
    for name, options in CASES.items():
        keras.utils.set_random_seed(0)
        model = ResNet(Spec((1, 1), (4, 8), True), classes=3, **{"input_shape": x.shape[1:], **options})
        before = model.get_layer("stem_conv1").kernel.numpy()
        targets = keras.tree.map_structure(lambda output: np.zeros(output.shape, "float32"), model(x))
        model.compile(keras.optimizers.SGD(0.01), keras.tree.map_structure(lambda _: "mse", targets))
        assert np.isfinite(model.fit(x, targets, verbose=0).history["loss"]).all(), name
        assert not np.array_equal(model.get_layer("stem_conv1").kernel.numpy(), before), name
        save_with_outputs(model, x, tmp_path / name)
    assert python("-c", RELOAD, tmp_path).stdout.split() == sorted(CASES)


def test_resnet1202_trains_a_step_saves_and_reloads(tmp_path, python):
    # Zero gammas keep an untrained network this deep from overflowing at inference.
    model = keras_resnet.ResNet1202(input_shape=(8, 8, 3), zero_init_residual=True)
    assert sum(int(np.prod(weight.shape)) for weight in model.trainable_weights) == 19_421_274
    levels = keras_resnet.feature_levels(model).values()
    assert [level[:2] for level in levels] == [(1, 16), (1, 16), (2, 32), (4, 64)]
    x = np.random.default_rng(0).uniform(0, 255, (2, 8, 8, 3)).astype("float32")
    before = model.get_layer("stem_conv1").kernel.numpy()
    # One eager step takes far less time than tracing one.
    model.compile(keras.optimizers.SGD(1e-3), "sparse_categorical_crossentropy", run_eagerly=True)
    assert np.isfinite(model.train_on_batch(x, np.arange(2)))
    assert not np.array_equal(model.get_layer("stem_conv1").kernel.numpy(), before)
    save_with_outputs(model, x, tmp_path / "deep")
    assert python("-c", RELOAD, tmp_path).stdout.split() == ["deep"]


def test_builders_pass_their_tests_on_jax_without_tensorflow(project, python):
    if keras.backend.backend() == "jax":
        pytest.skip("already on JAX")
    script = """
import sys, pytest
sys.modules["tensorflow"] = None
sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""
    tests = ["tests/models/test_network.py", "tests/weights/test_timm.py::test_logits_match_timm[resnet18d]"]
    # Nearly all of the time goes on compiling small operations that run once.
    settings = {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    done = python("-c", script, *tests, env=settings, cwd=project, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
