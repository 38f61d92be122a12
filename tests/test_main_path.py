"""From photos to checked int8 files. `make test-oldest` runs this with every dependency at its floor."""

import json

import numpy as np
import tensorflow as tf
from PIL import Image

import keras_resnet


def test_fine_tune_export_in_int8_and_predict(make_photos, tmp_path, cli):
    photos = make_photos(
        tmp_path / "photos", {f"{s}/{c}": 20 for s in ("train", "test") for c in ("cat", "犬")}
    )
    short = {"epochs": 2, "min_epoch_steps": 4, "image_size": 64, "early_share": 0.0}
    run = keras_resnet.train(photos, out=tmp_path / "run", **short)
    assert run.record["settings"]["recipe"]["optimizer"] == "muon"
    assert run.record["result"]["top1"] == 1
    assert run.history[-1]["loss"] < 0.4

    report = keras_resnet.export.to_folder(run, tmp_path / "dist", int8=photos)
    assert [file.accuracy for file in report.files] == [1] * 5
    Image.fromarray(np.uint8(255 * (np.indices((64, 64)).sum(axis=0) // 8 % 2))).save(
        tmp_path / "stripes.png"
    )
    pictures = photos / "test/犬/0.png", tmp_path / "stripes.png"
    for name in ("model.int8.onnx", "model.int8.tflite"):
        own, stranger = map(
            json.loads, cli("predict", tmp_path / "dist" / name, *pictures, "--json").stdout.splitlines()
        )
        assert (own["predictions"][0]["label"], own["unknown"], stranger["unknown"]) == ("犬", False, True)
    served = tf.saved_model.load(tmp_path / "dist/savedmodel").signatures["serving_encoded"]
    assert np.argmax(served(tf.constant([pictures[0].read_bytes()]))["probabilities"]) == 1
