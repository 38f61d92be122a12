"""The report's figures. The page itself is tested in tests/browser."""

import csv
import io

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from keras_resnet import ResNet20
from keras_resnet.reports.activation_maps import activation_maps
from keras_resnet.reports.spreadsheet import to_csv
from keras_resnet.tasks import SingleLabel


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_confusions_are_scikit_learns(pairs):
    truth, predicted = np.array(pairs).T
    matrix = np.zeros((5, 5), int)
    for row, column, count in SingleLabel().confusions(truth, np.eye(5)[predicted]):
        matrix[row, column] = count
    np.testing.assert_array_equal(matrix, metrics.confusion_matrix(truth, predicted, labels=range(5)))


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((formula, f"'{formula}") for formula in ("=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1")),
        *((plain, plain) for plain in ("<script>", 'a,"b"\n=1', "a;=1", "犬", "t-shirt")),
    ],
)
def test_no_class_name_becomes_a_formula(name, cell):
    text = to_csv([name, "unused"], SingleLabel().per_name(np.array([0]), np.array([[1, 0]])))
    _, first, second = csv.reader(io.StringIO(text, newline=""))
    assert (first, second) == (["0", cell, "1", "1.0", "1.0", "1.0"], ["1", "unused", "0", "", "", ""])


def test_an_activation_map_averages_to_its_logit():
    keras.utils.set_random_seed(0)
    model = ResNet20(weights=None, classes=4, input_shape=(16, 24, 3), classifier_activation=None)
    images = np.random.default_rng(0).uniform(0, 255, (3, 16, 24, 3)).astype(np.float32)
    classes = np.array([[0, 3], [2, 1], [1, 1]])
    maps = activation_maps(model, images, classes)
    logits = np.asarray(model(images)) - model.get_weights()[-1]
    assert maps.shape == (3, 2, 4, 6)
    np.testing.assert_allclose(maps.mean(axis=(2, 3)), np.take_along_axis(logits, classes, 1), rtol=1e-3)


def test_the_report_is_written_on_jax_without_tensorflow(python, tmp_path):
    script = """
import sys
sys.modules["tensorflow"] = None
import numpy as np
from keras_resnet import Card, ResizeRule, ResNet20
from keras_resnet.data.splits import Split
from keras_resnet.reports.run_page import write_report

write_report(
    "report.html",
    model=ResNet20(weights=None, classes=2),
    card=Card(("a", "b"), ResizeRule((32, 32))),
    split=Split(np.zeros((1, 8, 8, 3), np.uint8), np.array([0]), ["only.png"]),
    outputs=np.array([[0.1, 0.9]]),
    history=[{"epoch": 1, "loss": 0.5}],
    record={},
)
"""
    python("-c", script, env={"KERAS_BACKEND": "jax"}, cwd=tmp_path)
    assert (tmp_path / "report.html").read_text("utf-8").count('alt="Activation map"') == 2
