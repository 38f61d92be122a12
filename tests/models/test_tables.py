"""The papers' tables, against built models and against the counts that `models` prints."""

import json

import keras
import numpy as np
import pytest

import keras_resnet
from keras_resnet.models.cost import cost
from keras_resnet.models.family import FAMILY

PARAMETERS = {
    18: 11_689_512, 34: 21_797_672, 50: 25_557_032, 101: 44_549_160, 152: 60_192_808,
    20: 269_722, 32: 464_154, 44: 658_586, 56: 853_018, 110: 1_727_962, 1202: 19_421_274,
    164: 1_703_258, 1001: 10_327_706,
}  # fmt: skip
MULTIPLY_ADDS = {18: 1.8, 34: 3.6, 50: 3.8, 101: 7.6, 152: 11.3}


def measure(model):
    parameters = sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)
    kernels = [layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D | keras.layers.Dense)]
    return parameters, sum(np.prod(k.kernel.shape) * np.prod(k.output.shape[1:-1]) for k in kernels)


@pytest.mark.parametrize("depth", PARAMETERS)
def test_counted_parameters_are_the_papers(depth):
    spec = FAMILY[f"resnet{depth}"]
    assert (spec.depth, cost(spec).parameters) == (depth, PARAMETERS[depth])


@pytest.mark.parametrize("depth", MULTIPLY_ADDS)
def test_counted_multiply_adds_are_the_papers(depth):
    counted = cost(FAMILY[f"resnet{depth}"].replace(variant="v1")).multiply_adds
    assert counted / 1e9 == pytest.approx(MULTIPLY_ADDS[depth], rel=0.02)


@pytest.mark.parametrize(("depth", "variant"), [(18, "v1"), (50, "v1"), (20, "v1"), (164, "v2")])
def test_built_models_cost_what_is_counted(depth, variant):
    model = getattr(keras_resnet, f"ResNet{depth}")(weights=None, variant=variant)
    assert measure(model) == cost(FAMILY[f"resnet{depth}"].replace(variant=variant))
    assert model.output_shape == (None, 1000 if depth in MULTIPLY_ADDS else 10)


def test_models_command_lists_everything_without_a_framework(python):
    script = """
import sys
from keras_resnet.cli.models import models
models([], standalone_mode=False); models(["--json"], standalone_mode=False)
assert not {"keras", "numpy", "huggingface_hub"} & set(sys.modules)
"""
    lines = python("-c", script).stdout.splitlines()
    records = {record["name"]: record for record in (json.loads(line) for line in lines if line[:1] == "{")}
    assert {name.partition(".")[0] for name in records} == set(FAMILY)
    assert records["resnet50.a1_in1k"]["parameters"] == PARAMETERS[50]
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in lines if line}
    assert rows["resnet50.a1_in1k"] == "25.56M 4.09G 224 80.4 bicubic, 0.95, Apache-2.0"
    assert rows["resnetv1_101"].endswith("no checkpoint; nearest: resnet101")
