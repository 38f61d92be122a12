import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_resnet
from keras_resnet import InputError, KerasResNetError, Run, Spec
from keras_resnet.training import checkpointer

TINY = {"blocks": (1, 1), "widths": (4, 8), "stochastic_depth": 0.2}
SETTINGS = {"recipe": "tricks", "epochs": 8, "batch_size": 8, "learning_rate": 0.05, "val_share": 0.2}
# A plateau schedule and stochastic depth both have state that a resume could lose.
SETTINGS |= {"schedule": "plateau", "patience": 0.2, "decay_factor": 0.5}


def train(data, out, **changes):
    return keras_resnet.train(data, "resnet20", out, **TINY | SETTINGS | changes)


def command(data, out):
    options = [f"--set={name}={value}" for name, value in (TINY | SETTINGS).items() if name != "recipe"]
    return ["train", data, "--model=resnet20", "--recipe=tricks", f"--out={out}", *options]


def timeless(run):
    return [row | {"seconds": 0} for row in run.history]


def assert_same(run, other):
    assert timeless(run) == timeless(other)
    for one, another in zip(run.load_model().get_weights(), other.load_model().get_weights(), strict=True):
        np.testing.assert_array_equal(one, another)


def interrupt_after(monkeypatch, epochs):
    record = checkpointer.Checkpointer.record

    def stopping(self, epoch, scores):
        record(self, epoch, scores)
        if epoch == epochs:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpointer.Checkpointer, "record", stopping)


@pytest.fixture(scope="module")
def photos(tmp_path_factory, make_photos):
    root = make_photos(tmp_path_factory.mktemp("photos"), {"cat": 40, "=1+1": 40, "<script>": 40})
    (root / "cat/broken.jpg").write_text("<html>")
    return root


@pytest.fixture(scope="module")
def unbroken(photos, tmp_path_factory):
    return train(photos, tmp_path_factory.mktemp("runs") / "unbroken")


def test_a_finished_run_holds_its_model_labels_settings_history_and_report(unbroken, photos):
    held = {file.name for file in unbroken.path.iterdir() if not file.name.startswith(".")}
    assert held == {
        "model.keras",
        "labels.txt",
        "run.json",
        "split.json",
        "history.csv",
        "report.html",
        "classes.csv",
    }
    record = unbroken.record
    assert (record["format_version"], record["settings"]["recipe"]["patience"]) == (2, 0.2)
    assert list(record["data"]["unreadable"]) == ["cat/broken.jpg"]
    assert (
        unbroken.labels
        == (unbroken.path / "labels.txt").read_text().splitlines()
        == ["<script>", "=1+1", "cat"]
    )
    assert [row["epoch"] for row in unbroken.history] == list(range(1, 9))
    assert unbroken.history[-1]["learning_rate"] < 0.05


def test_evaluate_scores_only_the_pictures_that_the_run_set_aside(unbroken, photos):
    split = json.loads((unbroken.path / "split.json").read_text())
    result = keras_resnet.evaluate(unbroken, photos)
    assert (result.split, result.images, len(split["test"])) == ("test", 12, 12)
    assert result.top1 == unbroken.record["result"]["top1"] > 0.9


def test_a_finished_run_is_never_overwritten(unbroken, photos):
    before = {file: file.read_bytes() for file in unbroken.path.iterdir()}
    assert train(photos, unbroken) == unbroken
    with pytest.raises(InputError, match=r"a finished run that differs: .*epochs was 8, is 9"):
        train(photos, unbroken, epochs=9)
    assert {file: file.read_bytes() for file in unbroken.path.iterdir()} == before


def test_a_folder_of_other_files_is_not_written_into(photos):
    with pytest.raises(InputError, match="not a run"):
        train(photos, photos)


def test_two_processes_cannot_write_one_run(photos, tmp_path, cli):
    with Run(tmp_path).locked():
        done = cli(*command(photos, tmp_path), check=False)
    assert done.returncode == 1 and "another process is writing" in done.stderr.splitlines()[-1]


def test_a_run_killed_at_random_moments_ends_with_the_weights_of_an_unbroken_one(
    photos, unbroken, tmp_path, cli
):
    random = np.random.default_rng(0)
    for kill in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        arguments = [sys.executable, "-m", "keras_resnet", *command(photos, tmp_path)]
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            assert any(line.startswith(("Epoch", "Resuming")) for line in process.stderr)
            time.sleep(random.uniform(0, 0.15))
            process.send_signal(kill)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode and not Run(tmp_path).finished
    done = cli(*command(photos, tmp_path))
    assert "Resuming after epoch" in done.stderr and done.stdout.startswith("top-1")
    assert_same(Run(tmp_path), unbroken)
    assert not list(tmp_path.glob(".partial*"))


@pytest.mark.parametrize(
    ("file", "write"), [("checkpoint.safetensors", 4), ("model.keras", 1), ("report.html", 1)]
)
def test_a_full_disk_loses_nothing(photos, unbroken, tmp_path, monkeypatch, file, write):
    writes, replace = [], Path.replace

    def filling(draft, target):
        writes.append(draft.name)
        if writes.count(file) == write:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(draft, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", filling)
        train(photos, tmp_path)
    assert_same(train(photos, tmp_path), unbroken)


def test_resuming_with_other_settings_or_pictures_says_what_differs(photos, tmp_path, monkeypatch):
    data, out = shutil.copytree(photos, tmp_path / "photos"), tmp_path / "run"
    interrupt_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        train(data, out)
    with pytest.raises(InputError, match=r"unfinished run that differs: mixup was 0\.2, is 0\. "):
        train(data, out, mixup=0)
    (data / "cat/0.png").rename(data / "=1+1/moved.png")
    with pytest.raises(InputError, match="pictures or their classes have changed"):
        train(data, out)


def test_the_best_model_is_not_replaced_by_a_worse_one_across_a_resume(photos, tmp_path, monkeypatch):
    record, weights = checkpointer.Checkpointer.record, {}

    def scripted(self, epoch, scores):
        weights[epoch] = self.model.get_weights()
        record(
            self,
            epoch,
            scores | {"val_accuracy": [0.9, 0.9, 0.6, 0.9][epoch - 1], "val_loss": [3, 2, 1, 3][epoch - 1]},
        )

    monkeypatch.setattr(checkpointer.Checkpointer, "record", scripted)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, 3)
        train(photos, tmp_path, epochs=4)
    run = train(photos, tmp_path, epochs=4)
    assert run.record["result"]["epoch"] == 2
    *body, kernel, _ = run.load_model().get_weights()
    np.testing.assert_equal(body, weights[2][:-2])
    np.testing.assert_allclose(
        kernel / weights[2][-2], kernel[0, 0] / weights[2][-2][0, 0], rtol=1e-5
    )  # a temperature


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_good_state(photos, tmp_path, monkeypatch):
    def poison(self, epoch, logs=None):
        if epoch == 2:
            self.model.weights[0].assign(self.model.weights[0] * np.nan)

    monkeypatch.setattr(checkpointer.Checkpointer, "on_epoch_begin", poison)
    with pytest.raises(KerasResNetError, match="NaN in epoch 3"):
        train(photos, tmp_path)
    run = Run(tmp_path)
    assert len(run.history) == 2 and run.checkpoint.exists() and not run.finished
    assert all(np.isfinite(weight).all() for weight in run.load_model().get_weights())


def test_test_pictures_never_choose_the_epoch_and_mixed_precision_saves_float32(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (24, 32, 32, 3), np.uint8)
    data = {"train": (pixels[:16], [0, 1] * 8), "test": (pixels[16:], [0, 1] * 4)}
    spec = Spec((1,), (4,), stem="cifar")
    run = keras_resnet.train(data, spec, tmp_path, steps=5, batch_size=8, precision="mixed_float16")
    assert [row["step"] for row in run.history] == [2, 4, 5]
    assert run.record["result"]["epoch"] == 3
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert {layer.compute_dtype for layer in model.layers} == {"float32"}
    centred = keras.Model(model.input, model.layers[1].output)(pixels[:16])
    np.testing.assert_allclose(np.mean(centred, 0), 0, atol=1e-4)  # the paper's per-pixel mean


def test_a_run_can_start_from_another(unbroken, make_photos, tmp_path):
    data = make_photos(tmp_path / "photos", {"red": 12, "blue": 12})
    run = keras_resnet.train(data, unbroken, tmp_path / "run", recipe="probe")
    assert (run.labels, run.record["result"]["top1"]) == (["blue", "red"], 1)
    np.testing.assert_array_equal(run.load_model().get_weights()[0], unbroken.load_model().get_weights()[0])


def test_on_a_disk_without_locks_only_a_living_writer_blocks(tmp_path, python, monkeypatch):
    program = """
import errno, fcntl, os, socket, sys, keras_resnet.training.run as run
def flock(*_):
    raise OSError(errno.ENOSYS, "no locks here")
fcntl.flock, socket.gethostname, run.LEASE_SECONDS = flock, lambda: sys.argv[2], 1.0
with run.Run(sys.argv[1]).locked():
    print("writing", flush=True)
    os._exit(0) if sys.argv[2] != "living" else sys.stdin.read()
"""
    python("-c", program, tmp_path, "killed")
    command = [sys.executable, "-c", program, tmp_path, "living"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as successor:
        assert successor.stdout.readline() == "writing\n"
        assert "another process is writing" in python("-c", program, tmp_path, "third", check=False).stderr


def test_train_takes_the_mean_that_weights_were_made_with(photos, tmp_path):
    model = train(photos, tmp_path, epochs=1, mean=0.5, std=(0.5, 0.25, 0.125)).load_model()
    np.testing.assert_allclose(np.ravel(model.layers[1](np.full((1, 1, 1, 3), 255.0))), [1, 2, 4], rtol=1e-5)
