"""What the builders' options do. These tests run on both back ends."""

import functools

import keras
import numpy as np
import pytest

import keras_resnet
from keras_resnet import InputError, ResNet, Spec

TINY = Spec((1, 2, 1, 1), (4, 8, 8, 16))
NARROW = TINY.replace(bottleneck=True)


def pictures(height=32, width=32, channels=3):
    return np.random.default_rng(0).uniform(0, 255, (4, height, width, channels)).astype("float32")


def step(model):
    model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
    model.fit(pictures(), np.arange(4) % 2, verbose=0)


def norms_of(model):
    return [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]


def values(layers):
    return np.concatenate([weight.numpy().ravel() for layer in layers for weight in layer.weights])


def test_keras_applications_arguments():
    assert ResNet(TINY, False).output_shape == (None, None, None, 16)
    assert ResNet(TINY, False, pooling="max", name="body").layers[-1].name == "max_pool"
    source = keras.Input((40, 50, 3))
    model = ResNet(TINY, True, None, keras.layers.RandomFlip()(source), None, None, 7, None, "mine")
    assert (model.input is source, model.name, model.output_shape) == (True, "mine", (None, 7))
    assert [layer.name for layer in model.layers[-2:]] == ["avg_pool", "predictions"]
    assert model.layers[-1].activation is keras.activations.linear


def test_input_is_normalised_inside():
    x, mean = pictures(), np.random.default_rng(1).uniform(size=(32, 32, 3))
    assert keras_resnet.preprocess_input(x) is x
    model = ResNet(TINY, input_shape=(32, 32, 3), mean=mean, std=(0.2, 0.3, 0.4))
    np.testing.assert_allclose(model.layers[1](x), (x / 255 - mean) / (0.2, 0.3, 0.4), atol=1e-5)


def test_he_initialisation_is_fan_out_untruncated_and_fresh_for_each_layer():
    model = ResNet(Spec((2,), (64,), bottleneck=True), include_top=False)
    first, second = (model.get_layer(f"stage1_block{n}_conv3").kernel.numpy() for n in (1, 2))
    assert first.std() == pytest.approx((2 / 256) ** 0.5, rel=0.05)
    assert np.abs(first).max() > 3 * first.std()
    assert not np.allclose(first, second)
    assert {(norm.epsilon, norm.momentum) for norm in norms_of(model)} == {(1e-5, 0.9)}


@pytest.mark.parametrize(("variant", "strided"), [("v1", "conv1"), ("v1b", "conv2"), ("v2", "conv2")])
def test_where_a_bottleneck_strides(variant, strided):
    model = ResNet(NARROW, variant=variant)
    strides = {n: model.get_layer(f"stage2_block1_{n}").strides[0] for n in ("conv1", "conv2", "conv3")}
    assert [name for name, stride in strides.items() if stride == 2] == [strided]


@pytest.mark.parametrize(
    ("fields", "additions", "projections"),
    [({"shortcut": "A"}, 5, 0), ({}, 5, 3), ({"shortcut": "C"}, 5, 5), ({"residual": False}, 0, 0)],
)
def test_shortcuts(fields, additions, projections):
    names = [layer.name for layer in ResNet(TINY, **fields).layers]
    assert sum(name.endswith("_add") for name in names) == additions
    assert sum(name.endswith("shortcut_conv") for name in names) == projections


@pytest.mark.parametrize("variant", ["v1", "v2"])
def test_zero_initialised_block_is_its_shortcut_and_still_learns(variant):
    source = keras.Input((None, None, 3))
    options = {"stride": 2, "shortcut": "A", "zero_init_residual": True, "variant": variant}
    model, x = keras.Model(source, keras_resnet.residual_block(source, 5, **options)), pictures(7, 9) / 255
    shortcut = np.pad(x[:, ::2, ::2], [(0, 0), (0, 0), (0, 0), (0, 2)])
    np.testing.assert_array_equal(model(x), shortcut)
    model.compile("sgd", "mse")
    model.train_on_batch(x, 9 * shortcut)
    assert np.ptp(np.asarray(model(x))[..., :3] - shortcut[..., :3], axis=(0, 1, 2)).min() > 1e-5


def test_stochastic_depth_drops_whole_branches_per_picture():
    rates = [layer.rate for layer in ResNet(TINY, stochastic_depth=0.5).layers if hasattr(layer, "rate")]
    assert rates == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    keras.utils.set_random_seed(0)
    source = keras.Input((4, 4, 3))
    model = keras.Model(source, keras_resnet.residual_block(source, 3, variant="v2", stochastic_depth=0.5))
    x = np.random.default_rng(0).normal(size=(64, 4, 4, 3)).astype("float32")
    assert 16 < (np.asarray(model(x, training=True)) == x).all((1, 2, 3)).sum() < 48
    assert not (np.asarray(model(x)) == x).all((1, 2, 3)).any()


@pytest.mark.parametrize("spec", [TINY, *(NARROW.replace(variant=v) for v in ("v1", "v1d", "v2"))])
def test_dilation_only_fills_in_between_the_strided_outputs(spec):
    strided, x = ResNet(spec, False), pictures(65, 97)
    dilated = ResNet(spec, False, output_stride=16 if spec.variant == "v1d" else 8)
    for layer in strided.layers:
        if layer.weights:
            dilated.get_layer(layer.name).set_weights(layer.get_weights())
    dense, sparse = np.asarray(dilated(x)), np.asarray(strided(x))
    skip = 2 if spec.variant == "v1d" else 4
    assert dense.shape[1:3] == (2 * skip + 1, 3 * skip + 1)
    np.testing.assert_allclose(dense[:, ::skip, ::skip], sparse, atol=1e-4 * np.abs(sparse).max())


@pytest.mark.parametrize(
    ("options", "strides"),
    [
        ({}, [2, 4, 8, 16, 32]),
        ({"variant": "v2", "output_stride": 8}, [2, 4, 8, 8, 8]),
        ({"variant": "v1d", "output_stride": 16}, [2, 4, 8, 16, 16]),
        ({"stem": "cifar", "shortcut": "A"}, [1, 1, 2, 4, 8]),
    ],
)
def test_levels_have_the_strides_and_widths_that_they_report(options, strides):
    model = ResNet(NARROW, False, levels=["C1", "C2", "C3", "C4", "C5"], **options)
    levels, maps = keras_resnet.feature_levels(model), model(pictures(37, 50))
    assert [(level.stride, level.width) for level in levels.values()] == list(
        zip(strides, [4, 16, 32, 32, 64], strict=True)
    )
    for name, level in levels.items():
        assert maps[name].shape == (4, -(-37 // level.stride), -(-50 // level.stride), level.width)


def test_feature_extractor_shares_the_weights_of_a_nested_body():
    body = ResNet(TINY, False, variant="v2")
    extractor = keras_resnet.feature_extractor(keras.Sequential([body]), ["C5"])
    np.testing.assert_array_equal(extractor(pictures())["C5"], body(pictures()))


def test_frozen_norms_stay_frozen_when_nested_and_unfrozen():
    body = ResNet(TINY, False, pooling="avg", norm="frozen")
    model = keras.Sequential([keras.Input((32, 32, 3)), body, keras.layers.Dense(2, activation="softmax")])
    model.trainable = False
    model.trainable = True
    norms, stem = values(norms_of(body)), values([body.get_layer("stem_conv1")])
    np.testing.assert_array_equal(model(pictures(), training=True), model(pictures()))
    step(model)
    np.testing.assert_array_equal(values(norms_of(body)), norms)
    assert not np.array_equal(values([body.get_layer("stem_conv1")]), stem)


def test_frozen_norms_leave_the_users_dropout_on():
    body = ResNet(TINY, False, norm="frozen")
    model = keras.Model(body.input, keras.layers.Dropout(0.5)(body.output))
    assert not np.array_equal(model(pictures(), training=True), model(pictures()))


@pytest.mark.parametrize("up_to", [2, "C3"])
def test_freeze_holds_the_early_stages_only(up_to):
    body = ResNet(TINY, classes=2, input_shape=(32, 32, 3))
    model = keras.Sequential([body])
    keras_resnet.freeze(model, up_to)
    before = {layer.name: values([layer]) for layer in body.layers if layer.weights}
    step(model)
    still = {name for name, old in before.items() if np.array_equal(values([body.get_layer(name)]), old)}
    assert still == {name for name in before if name.startswith(("stem", "stage1", "stage2"))}
    with pytest.raises(InputError, match="up_to=5"):
        keras_resnet.freeze(model, 5)


@pytest.mark.parametrize(
    ("norm", "kind"),
    [
        ("group", keras.layers.GroupNormalization),
        ("sync", keras.layers.BatchNormalization),
        (keras.layers.LayerNormalization, keras.layers.LayerNormalization),
        (lambda: keras.layers.LayerNormalization(), keras.layers.LayerNormalization),
        (functools.partial(keras.layers.GroupNormalization, groups=2), keras.layers.GroupNormalization),
    ],
)
def test_other_norms(norm, kind):
    model = ResNet(Spec((1, 1), (4, 6)), input_shape=(None, None, 3), norm=norm, zero_init_residual=True)
    norms = [layer for layer in model.layers if "_norm" in layer.name]
    assert [type(layer) for layer in norms] == [kind] * 6
    assert np.isfinite(model(pictures(9, 11), training=True)).all()
    if norm == "sync":
        assert norms[0].synchronized == (keras.backend.backend() == "tensorflow")


@pytest.mark.parametrize("options", [{}, {"include_top": False}, {"include_top": False, "levels": ["C3"]}])
def test_mixed_precision_gives_float32_and_changes_no_global(options):
    model = ResNet(TINY, input_shape=(32, 32, 3), dtype="mixed_bfloat16", **options)
    assert keras.config.dtype_policy().name == "float32"
    assert model.get_layer("stage1_block1_out").output.dtype == "bfloat16"
    (output,) = keras.tree.flatten(model(pictures()))
    assert keras.backend.standardize_dtype(output.dtype) == "float32"


def test_global_mixed_precision_is_followed_and_outputs_stay_float32():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = ResNet(TINY)
    finally:
        keras.config.set_dtype_policy("float32")
    assert (model.get_layer("stem_conv1").output.dtype, model.output.dtype) == ("float16", "float32")


def test_pruned_widths_are_built_as_given():
    pruned = {"stem_widths": [5], "inner_widths": [[[3, 2]], [[7, 6], [1, 4]]], "output_widths": [9, 11]}
    model = ResNet(Spec((1, 2), bottleneck=True, **pruned))
    widths = [
        layer.filters for layer in model.layers if hasattr(layer, "filters") and "shortcut" not in layer.name
    ]
    assert widths == [5, 3, 2, 9, 7, 6, 11, 1, 4, 11]


def test_unnamed_stages_can_be_stacked():
    source = keras.Input((16, 16, 3))
    x = keras_resnet.residual_stage(source, 4, 2, bottleneck=True, groups=2, base_width=32)
    x = keras_resnet.residual_stage(x, 8, 2, stride=2)
    x = keras_resnet.residual_block(x, 8, dilation=2)
    with pytest.raises(InputError, match="stride or dilation"):
        keras_resnet.residual_block(x, 8, stride=2, dilation=2)
    assert keras.Model(source, x)(pictures(16, 16)).shape == (4, 8, 8, 8)
