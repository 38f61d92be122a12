from dataclasses import replace

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_resnet
from keras_resnet import InputError, ResizeRule, Spec
from keras_resnet.compression.importance import best_channels, importance
from keras_resnet.compression.network import read_network
from keras_resnet.compression.prune import keep_blocks, keep_channels, wire, with_blocks, with_widths
from keras_resnet.compression.shapes import CUTS, cut_widths
from keras_resnet.models.family import FAMILY
from keras_resnet.models.plan import plan_stages
from keras_resnet.tasks import SingleLabel

RULE = ResizeRule((18, 18))
IMAGES = np.random.default_rng(0).uniform(0, 255, (4, 18, 18, 3)).astype("float32")
SMALL = Spec((2, 1), (6, 12))
VARIANTS = {
    **{name: SMALL.replace(variant=name, bottleneck=True) for name in ("v1", "v1b", "v1c", "v1d", "v2")},
    "basic": SMALL,
    "basic v1d": SMALL.replace(variant="v1d"),
    "basic v2": SMALL.replace(variant="v2"),
    "resnext": SMALL.replace(bottleneck=True, groups=2, base_width=43),
    "A": Spec((1, 1, 1), (6, 12, 18), stem="cifar", shortcut="A"),
    "A v2": SMALL.replace(stem="cifar", shortcut="A", variant="v2"),
    "C": SMALL.replace(shortcut="C"),
    "plain": SMALL.replace(residual=False),
}


def random_network(spec, seed):
    """Every weight is random, so that a channel taken from the wrong place shows."""
    model, random = keras_resnet.ResNet(spec, input_shape=(18, 18, 3), classes=3), np.random.default_rng(seed)
    for weight in model.weights:
        spread = 1.2 / np.sqrt(np.prod(weight.shape[:-1])) if weight.name == "kernel" else 0.2
        centre = {"gamma": 1, "moving_variance": 1.5, "beta": 0.3}.get(weight.name, 0)
        weight.assign(random.normal(centre, spread, weight.shape))
    return read_network(model, RULE)


def logits(network):
    return np.asarray(network.build(classifier_activation=None)(IMAGES))


def unread(network, kept):
    """The network with zeros wherever a layer reads a channel outside `kept`."""
    wiring, arrays = wire(network.spec), dict(network.arrays)
    for name, bands in wiring.reads.items():
        kernel, *rest = arrays[name]
        is_read = np.zeros(sum(wiring.widths[band] for band in bands), "float32")
        is_read[wiring.places(bands, kept)] = 1
        by_group = is_read.reshape(-1, kernel.shape[-2]).T
        arrays[name] = [kernel * by_group.repeat(kernel.shape[-1] // by_group.shape[1], 1), *rest]
    return replace(network, arrays=arrays)


def some_channels(network, seed):
    wiring, random = wire(network.spec), np.random.default_rng(seed)
    scores = {band: random.random(width) for band, width in wiring.widths.items()}
    widths = {
        band: width - wiring.groups[band] * random.integers(1, 3)
        for band, width in wiring.widths.items()
        if band != "image" and width > 2 * wiring.groups[band]
    }
    return best_channels(network, scores, widths), widths


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**16))
def test_removing_channels_that_contribute_nothing_changes_nothing(variant, seed):
    whole = random_network(VARIANTS[variant], seed)
    kept, _ = some_channels(whole, seed)
    silenced = unread(whole, kept)
    cut = keep_channels(silenced, kept)
    np.testing.assert_allclose(logits(cut), logits(silenced), rtol=1e-4, atol=1e-4)
    assert abs(logits(cut) - logits(whole)).max() > 1e-3  # they did contribute before
    assert all(wire(cut.spec).widths[band] == len(places) for band, places in kept.items())


@pytest.mark.parametrize("variant", ["v1d", "v2", "resnext", "A"])
def test_importance_finds_the_channels_that_contribute_nothing(variant):
    whole = random_network(VARIANTS[variant], 0)
    kept, widths = some_channels(whole, 0)
    silenced = unread(whole, kept)
    found = best_channels(
        silenced, importance(silenced, [(IMAGES, np.eye(3, dtype="f")[[0, 1, 2, 0]])], SingleLabel()), widths
    )
    np.testing.assert_equal(found, kept)


@pytest.mark.parametrize("variant", ["v1b", "v2", "A v2"])
def test_a_network_without_its_last_stage_gives_the_features_that_it_had(variant):
    whole = random_network(VARIANTS[variant], 0)
    layer = "stage2_block1_relu1" if whole.spec.preactivation else "stage1_block2_out"
    model = whole.build()
    expected = keras.Model(model.input, model.get_layer(layer).output)(IMAGES)
    np.testing.assert_allclose(keep_blocks(whole, (2,)).build(include_top=False)(IMAGES), expected, atol=1e-5)


def test_every_cut_of_every_network_keeps_its_kinds_of_shortcut():
    for spec in (spec for spec in FAMILY.values() if spec.depth < 120):
        for cut in CUTS:
            shallow = with_blocks(spec, cut.blocks(spec))
            narrow = with_widths(shallow, cut_widths(shallow, cut))
            before, after = (
                [b.shortcut for stage in plan_stages(s) for b in stage] for s in (shallow, narrow)
            )
            assert before == after


def ours(**options):
    return keras_resnet.ResNet(SMALL, **{"input_shape": (18, 18, 3), "classes": 3} | options)


def on_top(*layers, **options):
    return keras.Sequential([keras.Input((18, 18, 3)), ours(include_top=False, **options), *layers])


def test_a_network_under_the_users_own_head_can_be_taken_apart():
    model = on_top(keras.layers.Dropout(0.2), keras.layers.Dense(3, use_bias=False), pooling="avg")
    np.testing.assert_allclose(logits(read_network(model, RULE)), model(IMAGES), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (
            lambda: keras.Sequential([keras.Input((18, 18, 3)), keras.layers.Flatten()]),
            "holds 0 keras_resnet",
        ),
        (lambda: ours(norm="group"), "not batch norms"),
        (lambda: ours(input_shape=(18, 18, 1)), "RGB"),
        (lambda: ours(output_stride=4), "dilated"),
        (lambda: on_top(keras.layers.Dense(5), keras.layers.Dense(3), pooling="avg"), "one dense layer"),
        (lambda: on_top(keras.layers.Flatten(), keras.layers.Dense(3)), "average pooling"),
        (lambda: on_top(keras.layers.Dense(3), pooling="max"), "average pooling"),
    ],
)
def test_a_model_that_cannot_be_compressed_is_refused_with_the_reason(make, reason):
    with pytest.raises(InputError, match=f"cannot be compressed: .*{reason}"):
        read_network(make(), RULE)
