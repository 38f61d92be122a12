"""What the first release wrote opens whole, with the same answers."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import keras_resnet
from keras_resnet import Classifier, InputError, Run, evaluate
from keras_resnet.data.images import load_image

COMMAND = "train digits --model resnet20 --epochs 40 --set blocks=1,1,1 --set batch_size=16"
COMMAND += " --set learning_rate=0.05 --set flip=false --out"
FILES = {"finished": 1e-5, "finished/model.keras": 1e-5, "exports/savedmodel": 1e-4}
FILES |= {
    f"exports/model{kind}.{format}": slack
    for kind, slack in (("", 1e-4), (".int8", 0.05))
    for format in ("onnx", "tflite")
}


@pytest.fixture
def released(shared, tmp_path, monkeypatch):
    folder = shutil.copytree(
        shared / "released/671d6d3", tmp_path / "released", copy_function=shutil.copyfile
    )
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    monkeypatch.chdir(folder)
    return folder


def assert_same_predictions(model, folder, slack):
    rows = [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]
    found = Classifier(model).predict([row["file"] for row in rows])
    for row, predictions in zip(rows, found, strict=True):
        assert predictions[0].label == row["predictions"][0]["label"]
        expected = {one["label"]: one["probability"] for one in row["predictions"]}
        assert {one.label: one.probability for one in predictions} == pytest.approx(expected, abs=slack)


@pytest.mark.parametrize("name", FILES)
def test_a_model_gives_its_predictions_and_knows_its_test_pictures(name, released):
    assert_same_predictions(name, released, FILES[name])
    result = evaluate(name, "digits")
    assert (result.top1, result.images, result.split) == (
        Run("finished").record["result"]["top1"],
        12,
        "test",
    )


def test_deep_grey_and_transparent_pictures_are_read_as_they_were(released):
    rule = Classifier("exports/model.onnx").card.resize
    assert (load_image(Image.fromarray(np.full((32, 32), 0x1234, np.uint16)), rule) == 0x12).all()
    assert (load_image(Image.new("RGBA", (32, 32), (255, 255, 255, 128)), rule) == 255).all()


def test_a_finished_run_is_finished_and_exports_over_its_old_files(released, cli):
    before = (released / "finished/model.keras").read_bytes()
    done = cli(*COMMAND.split(), "finished")
    assert "already finished" in done.stderr and done.stdout.startswith("top-1")
    assert (released / "finished/model.keras").read_bytes() == before
    files, changed = set((released / "exports").iterdir()), Run("finished").load_model()
    same = shutil.copytree("exports", released / "same")
    keras_resnet.export.to_folder("finished", same, formats=["onnx"])
    assert {path.name for path in same.iterdir()} == {path.name for path in files}
    changed.weights[-2].assign(changed.weights[-2] * 1.1)
    keras_resnet.export.to_folder(changed, "exports", formats=["onnx"])
    assert {path.name for path in (released / "exports").iterdir()} == {
        "model.onnx",
        "labels.txt",
        "report.json",
    }
    assert_same_predictions(same / "model.onnx", released, 1e-4)
    assert evaluate("exports/model.onnx", "digits").images == 12


def test_an_interrupted_run_resumes(released, cli):
    history, split = Run("interrupted").history, (released / "interrupted/split.json").read_bytes()
    with pytest.raises(InputError, match="epochs was 40, is 30"):
        keras_resnet.train("digits", "resnet20", "interrupted", epochs=30, blocks=(1, 1, 1))
    # The sample was made on two threads. Another number orders the sums otherwise, which training amplifies.
    resumed = cli(*COMMAND.split(), "interrupted", env={"TF_NUM_INTRAOP_THREADS": "2"})
    assert f"Resuming after epoch {len(history)} of 40" in resumed.stderr
    run = Run("interrupted")
    assert (run.history[: len(history)], len(run.history)) == (history, 40)
    assert (run.path / "split.json").read_bytes() == split
    losses = ([row["loss"] for row in one.history] for one in (run, Run("finished")))
    assert next(losses) == pytest.approx(next(losses), abs=0.03)  # processors round differently


def test_training_on_from_a_run_keeps_its_test_pictures(released):
    run = keras_resnet.train("digits", "finished", "further", epochs=1, seed=7)
    tested = (
        json.loads((one / "split.json").read_text())["test"] for one in (run.path, released / "finished")
    )
    assert next(tested) == next(tested)
    assert (run.record["result"]["top1"], run.record["settings"]["recipe"]["flip"]) == (1, False)


def test_a_run_knows_its_training_pictures_and_new_ones_by_name(released):
    trained = json.loads((released / "finished/split.json").read_text())["train"]
    first = released / "digits" / trained[0]
    ImageOps.invert(Image.open(first)).save(first.with_stem("new"))
    result = evaluate("finished", "digits")
    assert (result.images, result.left_out["trained"]) == (13, len(trained))
    for name in trained[::3]:
        (released / "part" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(released / "digits" / name, released / "part" / name)
    with pytest.raises(InputError, match="has trained on all"):
        evaluate("finished", "part")
