"""The user's own weight files: loaded exactly, or refused with the reason."""

import h5py
import keras
import ml_dtypes
import numpy as np
import pytest
from keras.src.legacy.saving.legacy_h5_format import save_weights_to_hdf5_group
from safetensors.numpy import load_file, save_file

import keras_resnet
from keras_resnet import InputError, ResNet, ResNet18, Spec
from keras_resnet.weights.catalog import resolve
from keras_resnet.weights.download import fetch

SPEC = Spec((1, 2), (4, 8), bottleneck=True)
SHAPE = (33, 40, 3)
PICTURES = np.random.default_rng(0).uniform(0, 255, (2, *SHAPE)).astype("float32")


def as_if_trained(model):
    """Move the norms and biases off their starting values, which would hide a mix-up."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if len(weight.shape) == 1:
            low, high = {"gamma": (0.3, 0.7), "moving_variance": (0.8, 1.2)}.get(weight.name, (-0.2, 0.2))
            weight.assign(rng.uniform(low, high, weight.shape))
    return model


def save(model, path):
    model.save_weights(path) if path.name.endswith(".weights.h5") else model.save(path)
    return path


def assert_close(ours, expected):
    np.testing.assert_allclose(ours, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("file", ["m.keras", "m.weights.h5", "m.h5"])
@pytest.mark.parametrize("options", [{"variant": "v1"}, {"variant": "v2", "norm": "group"}])
def test_our_files_round_trip(file, options, tmp_path):
    model = as_if_trained(ResNet(SPEC, input_shape=SHAPE, classes=3, mean=0.5, std=0.5, **options))
    loaded = ResNet(SPEC, weights=save(model, tmp_path / file), **options)
    np.testing.assert_array_equal(loaded(PICTURES), model(PICTURES))


def test_a_body_nested_in_a_trained_model_is_found(tmp_path):
    body = as_if_trained(ResNet(SPEC, False, pooling="avg"))
    model = keras.Sequential([keras.Input(SHAPE), body, keras.layers.Dense(3)])
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_weights)
    path = save(model, tmp_path / "m.keras")
    loaded = ResNet(SPEC, weights=path, input_shape=SHAPE, classifier_activation=None)
    np.testing.assert_array_equal(loaded(PICTURES), model(PICTURES))
    model.add(keras.layers.Dense(2))
    with pytest.raises(InputError, match="not one dense layer"):
        ResNet(SPEC, weights=save(model, path))
    np.testing.assert_array_equal(ResNet(SPEC, False, path, pooling="avg")(PICTURES), body(PICTURES))


def test_a_head_trained_on_max_pooling_is_not_put_on_average_pooling(tmp_path):
    model = keras.Sequential([keras.Input(SHAPE), ResNet(SPEC, False, pooling="max"), keras.layers.Dense(3)])
    with pytest.raises(InputError, match="average pooling"):
        ResNet(SPEC, weights=save(model, tmp_path / "m.weights.h5"))


def test_an_unusual_mean_is_kept_or_asked_for(tmp_path):
    scaling = {"mean": np.random.default_rng(0).uniform(size=SHAPE), "std": 1}
    model = ResNet(SPEC, input_shape=SHAPE, **scaling)
    whole, bare = save(model, tmp_path / "m.keras"), save(model, tmp_path / "m.weights.h5")
    np.testing.assert_array_equal(ResNet(SPEC, weights=whole)(PICTURES), model(PICTURES))
    np.testing.assert_array_equal(ResNet(SPEC, weights=bare, **scaling)(PICTURES), model(PICTURES))
    with pytest.raises(InputError, match="mean and std"):
        ResNet(SPEC, weights=bare)


@pytest.mark.parametrize(
    ("saved", "wanted", "reason"),
    [
        ({"variant": "v1"}, {}, "variant='v1'"),
        ({"variant": "v1d"}, {"variant": "v1c"}, "variant='v1d'"),
        ({"residual": False}, {"shortcut": "A"}, "residual=False"),
        ({}, {"blocks": (1, 3)}, "no kernel for the layer stage2_block3_conv1"),
        ({}, {"blocks": (1, 1)}, "6 layers that the network lacks"),
        ({}, {"base_width": 128}, "has shape"),
        ({}, {"norm": "group"}, "has no place"),
    ],
)
def test_our_files_of_another_network_are_refused(saved, wanted, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        ResNet(SPEC, weights=save(ResNet(SPEC, **saved), tmp_path / "m.weights.h5"), **wanted)


@pytest.fixture(scope="module")
def state_dict():
    return load_file(fetch(resolve("resnet18")[1].download))


def test_a_fine_tuned_state_dict_brings_its_head_and_any_precision(state_dict, tmp_path):
    tensors = state_dict | {key: state_dict[key][:7] for key in ("fc.weight", "fc.bias")}
    save_file(
        {f"module.{k}": v.astype(ml_dtypes.bfloat16) for k, v in tensors.items()}, tmp_path / "m.safetensors"
    )
    model = ResNet18(weights=str(tmp_path / "m.safetensors"), mean=0.5, std=0.25)
    np.testing.assert_allclose(model.get_layer("predictions").kernel, tensors["fc.weight"].T, rtol=2**-8)
    assert_close(model.layers[1](PICTURES), (PICTURES / 255 - 0.5) / 0.25)


@pytest.mark.parametrize(
    ("changes", "options", "reason"),
    [
        ({"layer2.0.bn1.running_var": None}, {}, "missing tensors: layer2.0.bn1.running_var"),
        ({"fc.bias": None}, {}, "missing tensors: fc.bias"),
        ({"fc.bias": None, "fc.weight": None}, {}, "classifier is missing"),
        ({"layer1.0.se.weight": np.zeros(2)}, {}, "extra tensors: layer1.0.se.weight"),
        ({"bn1.bias": np.zeros(2)}, {}, r"bn1.bias has shape \(2,\)"),
        ({}, {"variant": "v1d"}, "holds variant v1b"),
        ({}, {"variant": "v1", "bottleneck": True}, "holds variant v1b"),
    ],
)
def test_a_state_dict_that_does_not_fit_is_refused(changes, options, reason, state_dict, tmp_path):
    path = tmp_path / "m.safetensors"
    save_file({key: value for key, value in (state_dict | changes).items() if value is not None}, path)
    with pytest.raises(InputError, match=reason):
        ResNet18(weights=path, **options)
    path.unlink()


@pytest.mark.parametrize("file", ["m.safetensors", "m.keras", "m.weights.h5", "m.pth"])
def test_damaged_files_and_pickles_are_refused_by_name(file, tmp_path):
    (tmp_path / file).write_bytes(b"not weights at all")
    with pytest.raises(InputError, match=f"{file} is (damaged|a pickle)"):
        ResNet(SPEC, weights=tmp_path / file)


def test_keras_applications_files_give_their_outputs_from_raw_rgb(tmp_path):
    options = {"input_shape": SHAPE, "classifier_activation": None}
    theirs = as_if_trained(keras.applications.ResNet50(weights=None, classes=6, **options))
    expected = theirs(keras.applications.resnet.preprocess_input(PICTURES.copy()))
    with h5py.File(tmp_path / "published.h5", "w") as file:  # the layout of the files that Keras downloads
        save_weights_to_hdf5_group(file, theirs)
    nested = keras.Sequential([keras.Input(SHAPE), theirs])
    for path in (
        tmp_path / "published.h5",
        save(theirs, tmp_path / "m.weights.h5"),
        save(nested, tmp_path / "m.keras"),
    ):
        assert_close(keras_resnet.ResNet50(weights=path, variant="v1", **options)(PICTURES), expected)
    with pytest.raises(InputError, match="variant='v1'"):
        keras_resnet.ResNet50(weights=path)
