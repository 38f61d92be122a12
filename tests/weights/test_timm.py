"""Against timm's own outputs."""

import gzip
import json
import os
import runpy

import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

import keras_resnet
from keras_resnet.data.images import load_image
from keras_resnet.environment import tensorflows_smallest_batch
from keras_resnet.models.cost import cost
from keras_resnet.models.family import FAMILY
from keras_resnet.weights.cards import card_of

CASES = [
    *(f"resnet{depth}{kind}" for depth in (18, 34) for kind in ("", "d")),
    *(f"resnet{depth}{kind}" for depth in (50, 101, 152) for kind in ("", "c", "d")),
    *(f"resnetv2_{depth}" for depth in (50, 101, 152)),
    *("resnext50_32x4d", "resnext101_32x8d", "wide_resnet50_2", "wide_resnet101_2"),
    *(f"resnet{depth}_os{stride}" for depth in (18, 50) for stride in (8, 16)),
]
on_request = pytest.mark.skipif(
    not os.environ.get("KERAS_RESNET_ALL_CHECKPOINTS"),
    reason="set KERAS_RESNET_ALL_CHECKPOINTS=1 to download it",
)


@pytest.fixture(scope="module")
def synthetic(shared):
    cases = json.loads(gzip.decompress((shared / "reference/synthetic.json.gz").read_bytes()))
    assert set(cases) == set(CASES)
    return cases, runpy.run_path(str(shared / "reference/synthetic.py"))


@pytest.fixture(scope="module")
def stand_in(synthetic):
    """Most tensors recur from case to case, and drawing them is the slow part."""
    drawn = {}

    def tensor(name, shape):
        if name not in drawn or list(drawn[name].shape) != shape:
            drawn[name] = synthetic[1]["tensor"](name, shape)
        return drawn[name]

    return tensor


@pytest.mark.parametrize("name", CASES)
def test_logits_match_timm(name, synthetic, stand_in, tmp_path):
    case, path = synthetic[0][name], tmp_path / "weights.safetensors"
    save_file({key: stand_in(key, shape) for key, shape in case["tensors"].items()}, path)
    model = keras_resnet.build(
        case["architecture"],
        weights=path,
        input_shape=(None, None, 3),
        classifier_activation=None,
        output_stride=case["output_stride"],
    )
    path.write_bytes(b"")  # the model must not depend on the file any more
    pixels = (synthetic[1]["image"]() * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406)) * 255
    pixels = pixels.repeat(tensorflows_smallest_batch(), 0)
    error = (
        np.abs(keras.ops.convert_to_numpy(model(pixels))[0] - case["logits"]).max()
        / np.abs(case["logits"]).max()
    )
    print(f"{name}: relative error {error:.1e}")
    assert error < 1e-4
    built = sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)
    assert built == cost(FAMILY[case["architecture"]]).parameters == case["parameters"]


@pytest.mark.parametrize(
    "name",
    [
        "resnet18.a1_in1k",
        "resnet50.a1_in1k",
        *(
            pytest.param(n, marks=on_request)
            for n in ("resnet34.a1_in1k", "resnet50d.ra2_in1k", "resnet50.tv_in1k")
        ),
    ],
)
def test_real_checkpoints_give_timms_labels(name, shared):
    reference = np.load(shared / "reference/imagenet-sample-logits.npz")
    model = keras_resnet.build(name)
    card = card_of(model)
    images = np.stack(
        [load_image(shared / "data/imagenet-sample" / f, card.resize) for f in reference["files"]]
    )
    agreement = np.mean(model.predict(images, batch_size=8, verbose=0).argmax(1) == reference[name].argmax(1))
    print(f"{name}: agreement {agreement:.4f}")
    assert agreement >= 0.99
    assert [card.ids[label] for label in reference["labels"]] == [f.split("/")[0] for f in reference["files"]]
