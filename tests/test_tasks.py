"""Tags, numbers, embeddings and a task of the user's own, each from a table to a runner's answer."""

import csv
import json
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import keras_resnet
from keras_resnet import Classifier, InputError, Spec, evaluate, export
from keras_resnet.compression import candidates
from keras_resnet.compression.int8_files import Int8Files
from keras_resnet.compression.teaching import Distiller
from keras_resnet.tasks import Metric, MultiLabel, Regression, cells
from keras_resnet.tasks.base import Targets
from keras_resnet.training.checkpointer import Checkpointer

SPEC = Spec((1, 1), (8, 32), stem="cifar")
SETTINGS = {
    "recipe": "tricks",
    "steps": 240,
    "min_epoch_steps": 80,
    "batch_size": 16,
    "augment": "none",
    "mixup": 0.0,
    "val_share": 0.15,
}
COLOURS = np.random.default_rng(0).integers(0, 192, (260, 3))
TARGETS = {"multilabel": ["red", "green"], "regression": ["price", "thickness"]}
TRUTHS = {"multilabel": COLOURS[:, :2] > 96, "regression": COLOURS[:, :2] * [4000.5, 1e-5] + [1e6, 0]}
TEST = slice(200, None)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("table"), np.random.default_rng(1)
    with (folder / "labels.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "red", "green", "price", "thickness", "split"])
        for n, colour in enumerate(COLOURS):
            Image.fromarray(np.uint8(colour + random.integers(0, 64, (12, 12, 3)))).save(folder / f"{n}.png")
            writer.writerow(
                [
                    f"{n}.png",
                    *TRUTHS["multilabel"][n],
                    *TRUTHS["regression"][n],
                    "train" if n < 200 else "test",
                ]
            )
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def held_out(table):
    return [table.parent / f"{n}.png" for n in range(len(COLOURS))][TEST]


@pytest.fixture(scope="module", params=TARGETS)
def task(request):
    return request.param


@pytest.fixture(scope="module")
def run(task, table, tmp_path_factory):
    return keras_resnet.train(table, SPEC, tmp_path_factory.mktemp(task), target=TARGETS[task], **SETTINGS)


@pytest.fixture(scope="module")
def dist(run, table, tmp_path_factory):
    return export.to_folder(run, tmp_path_factory.mktemp("dist"), int8=table)


def assert_good(task, outputs):
    if task == "multilabel":
        assert metrics.average_precision_score(TRUTHS[task][TEST], outputs) > 0.97
    else:  # each number on its own scale
        assert metrics.r2_score(TRUTHS[task][TEST], outputs, multioutput="raw_values").min() > 0.9


def test_the_run_learns_and_scores_as_scikit_learn_does(task, run, table, held_out, cli):
    outputs = Classifier(run).probabilities(held_out)
    assert_good(task, outputs)
    score = {"multilabel": metrics.average_precision_score, "regression": metrics.mean_absolute_error}[task]
    result, key = json.loads(cli("evaluate", run, table, "--json").stdout), run.task.metric.key
    assert (result["images"], result[key]) == (
        60,
        pytest.approx(score(TRUTHS[task][TEST], outputs), rel=1e-4),
    )
    assert result[key] == pytest.approx(run.record["result"][key], rel=1e-4)
    assert result["interval"][0] <= result[key] <= result["interval"][1]
    assert run.task.metric.gain(result[key], result["trivial"]) > 0
    assert 'id="plot"' in (run.path / "report.html").read_text("utf-8")


def test_it_resumes_to_the_same_model(task, run, table, tmp_path, monkeypatch):
    def stop(self, epoch, logs=None):
        if epoch == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpointer, "on_epoch_begin", stop)
        keras_resnet.train(table, SPEC, tmp_path, target=TARGETS[task], **SETTINGS)
    resumed = keras_resnet.train(table, SPEC, tmp_path, target=TARGETS[task], **SETTINGS)
    np.testing.assert_equal(resumed.load_model().get_weights(), run.load_model().get_weights())
    assert Classifier(resumed).card == Classifier(run).card


def test_training_on_takes_the_columns_and_the_head_from_the_model(task, run, table, held_out, tmp_path):
    further = keras_resnet.train(table, run, tmp_path, epochs=1)
    assert further.labels == TARGETS[task]
    assert_good(task, Classifier(further).probabilities(held_out))


def test_every_file_and_its_runner_agree_with_the_command(task, dist, held_out, cli, python, project):
    for file in dist.files:
        assert_good(task, Classifier(file.path).probabilities(held_out))
        if file.precision == "int8":
            ours = cli("predict", file.path, *held_out[:3], "--json").stdout
            runner = project / "export" / {"onnx": "run_onnx.py", "tflite": "run_litert.py"}[file.format]
            theirs = python(runner, file.path, *held_out[:3]).stdout
            rounded = (
                [json.loads(line, parse_float=lambda x: f"{float(x):.4g}") for line in text.splitlines()]
                for text in (ours, theirs)
            )
            assert (rows := next(rounded)) == next(rounded)
    assert (
        list(rows[0]["values"]) == TARGETS[task]
        if task == "regression"
        else "present" in rows[0]["predictions"][0]
    )


def test_it_can_be_compressed(task, run, table, held_out, tmp_path, monkeypatch, measure_by_size):
    monkeypatch.setattr(Int8Files, "measure", measure_by_size)
    monkeypatch.setattr(candidates, "CANDIDATES", 1)
    monkeypatch.setattr(Distiller, "steps", 200)
    small = keras_resnet.compress(run, table, tmp_path, speedup=1.05, max_loss=99)
    assert small.load_model().count_params() < run.load_model().count_params()
    assert_good(task, Classifier(small).probabilities(held_out))
    assert f"{run.task.metric.key}_interval" in small.record["compression"]


def test_embeddings_are_what_the_head_reads_in_every_file(run, table, held_out, cli, tmp_path):
    cli("embed", run, *held_out, "--out", tmp_path / "e.npz")
    saved, (kernel, bias) = np.load(tmp_path / "e.npz"), run.load_model().get_weights()[-2:]
    assert saved["files"].tolist() == list(map(str, held_out))
    vectors, classifier = saved["embeddings"], Classifier(run)
    np.testing.assert_allclose(
        run.task.activate(vectors @ kernel + bias), classifier.probabilities(held_out), rtol=1e-3, atol=1e-6
    )
    np.testing.assert_allclose(classifier.embed(held_out), vectors, atol=1e-5)
    for file in export.to_folder(run, tmp_path / "dist", int8=table, embedding=True).files:
        cosines = 1 - metrics.pairwise.paired_cosine_distances(
            keras_resnet.embed(file.path, held_out), vectors
        )
        assert cosines.min() > 0.99
        assert file.agreement == pytest.approx(cosines.mean(), abs=1e-4)
    with pytest.raises(InputError, match="gives embeddings"):
        evaluate(file.path, table)


def test_a_threshold_moves_toward_the_best_as_far_as_the_evidence_goes():
    truth = np.arange(400) % 2
    thresholds = [
        MultiLabel().with_thresholds(truth[:n, None], 0.1 + 0.2 * truth[:n, None]).thresholds[0]
        for n in (4, 400)
    ]
    assert thresholds == pytest.approx([0.47, 0.23], abs=0.01)


@dataclass(frozen=True)
class Angle(Regression):
    """Degrees on a circle, learned as a sine and a cosine."""

    name = "angle"
    metric = Metric("degrees_off", "degrees off", ".1f", higher_is_better=False)

    @classmethod
    def fits(cls, columns):
        return "no"

    def read(self, columns):
        radians = np.radians(cells.numbers(columns))
        return Targets(
            ("sine", "cosine"), np.hstack([np.sin(radians), np.cos(radians)]), ~np.isnan(radians[:, 0])
        )

    def fitted_to(self, labels):
        return self

    def score(self, labels, outputs):
        turns = [rows[:, 1] + 1j * rows[:, 0] for rows in (labels, outputs)]
        return float(np.abs(np.angle(turns[0] * turns[1].conj(), deg=True)).mean())

    def predictions(self, row, names, top):
        return {"degrees": float(np.degrees(np.arctan2(*row)) % 360)}


def test_a_new_kind_of_task_needs_no_change_to_the_package(tmp_path):
    degrees = np.random.default_rng(0).uniform(0, 360, 200)
    hues = [
        Image.new("HSV", (8, 8), (int(angle / 360 * 255), 200, 100 + n // 2)).convert("RGB")
        for n, angle in enumerate(degrees)
    ]
    data = np.stack(hues), degrees
    run = keras_resnet.train(data, SPEC, tmp_path / "run", task="angle", **SETTINGS)
    file = export.to_onnx(run, tmp_path / "m.onnx", int8=data, min_accuracy_kept=0.9)
    assert evaluate(file.path, data).degrees_off < 15 < run.record["result"]["trivial"]
    assert Classifier(file.path).predict(Image.new("RGB", (8, 8), (30, 150, 150)))[0][
        "degrees"
    ] == pytest.approx(180, abs=20)
