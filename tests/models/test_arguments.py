"""Every drawn combination either builds the right network or is refused by an argument's name."""

import json

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_resnet
from keras_resnet import InputError, ResNet, Spec
from keras_resnet.models.cost import cost


@st.composite
def spec_fields(draw):
    stages = draw(st.integers(1, 4))
    required = {
        "blocks": st.tuples(*[st.integers(1, 2)] * stages),
        "widths": st.tuples(*[st.integers(1, 6)] * stages),
        "bottleneck": st.booleans(),
    }
    optional = {
        "variant": st.sampled_from(["v1", "v1b", "v1c", "v1d", "v2"]),
        "stem": st.sampled_from(["imagenet", "cifar"]),
        "shortcut": st.sampled_from("ABC"),
        "residual": st.sampled_from([True, True, False]),
        "groups": st.sampled_from([1, 1, 2]),
        "base_width": st.sampled_from([64, 64, 16, 128]),
        "zero_init_residual": st.booleans(),
        "stochastic_depth": st.sampled_from([0, 0.2]),
    }
    return draw(st.fixed_dictionaries(required, optional=optional))


def faults(fields, output_stride):
    """The arguments that make this combination impossible, worked out without the package."""
    get, widths = fields.get, fields["widths"]
    bottleneck, residual = fields["bottleneck"], get("residual", True)
    carried = [widths[0], *(width * (4 if bottleneck else 1) for width in widths)]
    first = 1 if get("stem") == "cifar" else 4
    rules = {
        "groups": not bottleneck and get("groups", 1) != 1,
        "base_width": min(widths) * get("base_width", 64) < 64 if bottleneck else get("base_width", 64) != 64,
        "zero_init_residual": get("zero_init_residual") and not residual,
        "stochastic_depth": get("stochastic_depth") and not residual,
        "variant": get("variant") == "v1c" and get("stem") == "cifar",
        "shortcut": residual and get("shortcut") == "A" and carried != sorted(carried),
        "output_stride": output_stride not in [None, *[first << n for n in range(len(widths))][-3:]],
    }
    return [argument for argument, broken in rules.items() if broken]


@settings(max_examples=50)
@given(
    spec_fields(),
    st.sampled_from([None, None, None, 4, 8, 16, 32]),
    st.tuples(st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 3, 4])),
    st.booleans(),
)
def test_drawn_networks(fields, output_stride, shape, unknown_size):
    options = {
        "output_stride": output_stride,
        "input_shape": (None, None, shape[2]) if unknown_size else shape,
    }
    if wrong := faults(fields, output_stride):
        with pytest.raises(InputError, match="|".join(wrong)):
            ResNet(Spec(**fields), False, None, **options)
        return
    spec = Spec(**fields)
    assert Spec.from_dict(json.loads(json.dumps(spec.to_dict()))) == spec
    model = ResNet(spec, False, None, **options)
    features = np.asarray(model(np.full((1, *shape), 200, "float32")))
    stride = output_stride or (1 if spec.stem == "cifar" else 4) << len(spec.blocks) - 1
    width = spec.widths[-1] * (4 if spec.bottleneck else 1)
    assert features.shape == (1, -(-shape[0] // stride), -(-shape[1] // stride), width)
    assert np.isfinite(features).all()
    if shape[2] == 3:
        built = sum(np.prod(weight.shape) for weight in model.trainable_weights)
        assert built + width + 1 == cost(spec, classes=1).parameters


@pytest.mark.parametrize(
    "options",
    [
        {"variant": "v3"}, {"stem": "deep"}, {"shortcut": "a"}, {"residual": "no"}, {"groups": 0},
        {"blocks": ()}, {"blocks": (1, 1.5)}, {"widths": (4,)}, {"stochastic_depth": 1},
        {"stem_widths": (1, 2)},
        {"inner_widths": (((1,),), ((1, 2),))}, {"output_widths": (4, 0)}, {"varient": "v1"},
        {"output_stride": 7}, {"norm": "layer"}, {"norm": lambda: 3}, {"norm": keras.layers.Identity()},
        {"pooling": "mean"}, {"classes": 0}, {"classes": 2.5}, {"classifier_activation": "sofmax"},
        {"input_shape": (32, 32)}, {"input_shape": 32}, {"input_shape": (0, 32, 3)},
        {"input_shape": (32, 32, None)}, {"input_tensor": np.zeros((1, 8, 8, 3))},
        {"input_tensor": keras.Input((8,))},
        {"input_shape": (9, 9, 3), "input_tensor": keras.Input((8, 8, 3))},
        {"dtype": "int8"}, {"mean": (0.5, 0.5)}, {"mean": (124, 117, 104)}, {"mean": "imagenet"}, {"std": 0},
        {"levels": ["C2"]}, {"levels": ["C4"], "include_top": False}, {"levels": [], "include_top": False},
        {"weights": "imagenet"}, {"weights": True}, {"weights": "nowhere.safetensors"},
        {"include_top": "yes"},
        {"zero_init_residual": True, "norm": keras.layers.Identity},
    ],
    ids=lambda options: next(iter(options)),
)  # fmt: skip
def test_a_bad_argument_is_named_in_one_line(options):
    with pytest.raises(InputError, match=next(iter(options))) as refusal:
        ResNet(Spec((1, 1), (4, 4)), **options)
    assert "\n" not in str(refusal.value)


def test_channels_first_is_refused():
    keras.config.set_image_data_format("channels_first")
    try:
        with pytest.raises(InputError, match="channels_last"):
            keras_resnet.ResNet20()
    finally:
        keras.config.set_image_data_format("channels_last")
