import json
import os
from dataclasses import replace

import onnx
import pytest

from keras_resnet import InputError, benchmark, save_model
from keras_resnet.cli.onnx_cache import open_cached
from keras_resnet.inference.runtimes import ONNX_CARD_KEY, Runtime
from keras_resnet.inference.sources import load_keras

LIST_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1", "KERAS_RESNET_DEBUG": "1"}
HEAVY = {"tensorflow", "keras", "jax", "sklearn", "matplotlib", "onnx", "huggingface_hub"}


def assert_light(import_log):
    imported = {line.split("|")[-1].strip().split(".")[0] for line in import_log.splitlines()}
    assert "numpy" in imported
    assert not imported & HEAVY


def objects(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("form", ["model.onnx", "model.tflite"])
def test_predicting_from_a_small_file_starts_no_framework(form, files, cli, paint):
    picture = paint("a.png", "green")
    done = cli("predict", files / form, picture, "--json", "--top", 1, env=LIST_IMPORTS)
    (line,) = objects(done)
    best = {"label": "green", "index": 1, "probability": pytest.approx(0.866, abs=0.001)}
    assert line == {"file": str(picture), "predictions": [best]}
    assert_light(done.stderr)


@pytest.mark.parametrize("form", ["model.onnx", "model.tflite", "model.keras"])
def test_a_broken_picture_is_named_and_the_rest_are_labelled(form, files, cli, paint, tmp_path):
    paint("a.png", "red")
    paint("deeper/c.png", "blue")
    (tmp_path / "b.jpg").write_text("<html>")
    done = cli("predict", files / form, tmp_path, "--json", check=False)
    assert [line["predictions"][0]["label"] for line in objects(done)] == ["red", "blue"]
    (complaint,) = done.stderr.splitlines()
    assert "b.jpg" in complaint
    assert done.returncode == 1


def test_names_cannot_steer_the_terminal(files, cli, card, paint, tmp_path):
    proto = onnx.load(files / "model.onnx")
    odd = replace(card, labels=("[bold]犬\x1b]0;title\x07", "two\nlines", "{0}"))
    onnx.helper.set_model_props(proto, {ONNX_CARD_KEY: odd.to_json()})
    onnx.save(proto, tmp_path / "odd.onnx")
    paint(os.fsdecode(b"pictures/caf\xe9.png"), "red")
    name, *labels = cli("predict", tmp_path / "odd.onnx", tmp_path / "pictures").stdout.splitlines()
    assert name.endswith(r"caf\udce9.png")
    assert [line.split()[-1] for line in labels] == [r"[bold]犬\x1b]0;title\x07", r"two\nlines", "{0}"]


def test_mistakes_get_one_line(files, cli, paint, tmp_path):
    model, picture = files / "model.onnx", paint("a.png", "red")
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.tflite").write_bytes((files / "model.tflite").read_bytes()[:300])
    for arguments, cause in [
        (["predict", model, tmp_path / "absent.png"], "absent.png does not exist"),
        (["predict", model, tmp_path / "empty"], "holds no pictures"),
        (["predict", "resnet51", picture], "resnet51"),
        (["predict", "resnet20", picture], "no pretrained checkpoint"),
        (["predict", tmp_path / "cut.tflite", picture], "cut.tflite"),
        (["evaluate", model, tmp_path / "absent"], "absent does not exist"),
        (["evaluate", model, tmp_path, "--crops", 3], "1 or 10"),
        (["benchmark", model, "absent.onnx"], "absent.onnx does not exist"),
    ]:
        done = cli(*arguments, check=False)
        (line,) = done.stderr.splitlines()
        assert cause in line
        assert (done.returncode != 0, done.stdout) == (True, "")


def test_evaluate_says_what_it_scored(files, cli, paint, tmp_path):
    paint("train/red/a.png", "red")
    paint("val/red/a.png", "red")
    paint("val/blue/a.png", "red")
    (result,) = objects(cli("evaluate", files / "model.onnx", tmp_path, "--json"))
    assert (result["top1"], result["images"], result["split"]) == (0.5, 2, "val")
    text = cli("evaluate", files / "model.onnx", tmp_path, "--crops", 10).stdout
    assert text.splitlines() == [
        "top-1 50.0%, top-5 100.0% on 2 val pictures, 10 crops",
        "95% interval 9.5% to 90.5%; always giving one answer scores 50.0%",
        "The model does not beat that trivial answer.",
        "Calibration error 0.488; chance alone would leave 0.036",
        "Untested, as no scored picture has them: 'green'.",
    ]


def test_benchmark_covers_every_form(files, cli):
    models = [str(files / form) for form in ("model.keras", "model.onnx", "model.tflite", "savedmodel")]
    results = objects(cli("benchmark", *models, "--seconds", 0, "--json"))
    assert [result["model"] for result in results] == models
    assert [result["runtime"] for result in results] == ["Keras", "ONNX Runtime", "LiteRT", "TensorFlow"]
    heading, row = cli("benchmark", models[1], "--seconds", 0).stdout.splitlines()
    assert "latency" in heading
    assert "12x16" in row


def test_benchmark_arithmetic_leaves_out_the_warm_up(monkeypatch):
    class Clocked(Runtime):
        """Takes a minute to start, and then 8 ms a call and 2 ms a picture, on a clock of its own."""

        engine, now = "clock", 0.0

        def _run(self, images):
            self.now += (0.008 if self.now else 60) + 0.002 * len(images)
            return [images[:, 0, 0]]

    runtime = Clocked("clocked", None, [(None, 4, 4, 3)], {"scores": (None, 3)})
    monkeypatch.setattr("time.perf_counter", lambda: runtime.now)
    result = benchmark(runtime, batch_size=16, seconds=0)
    assert (result.latency_ms, result.latency_p90_ms, result.images_per_second) == pytest.approx(
        (10, 10, 400)
    )
    with pytest.raises(InputError, match="batch size"):
        benchmark(runtime, batch_size=0)


def test_a_catalog_model_is_cached_and_a_bad_cache_costs_only_time(cli, shared, tmp_path):
    def predict(cache, **env):
        picture = shared / "data/odd-images/same-picture/reference.png"
        done = cli("predict", "resnet18", picture, "--json", env={"KERAS_RESNET_CACHE": cache, **env})
        best = objects(done)[0]["predictions"][0]
        assert best["label"] == "golden retriever"
        return best["probability"], done.stderr

    (tmp_path / "file").touch()
    in_keras, warning = predict(str(tmp_path / "file/unwritable"))
    assert "KERAS_RESNET_CACHE" in warning
    predict(str(tmp_path))
    (cached,) = (tmp_path / "onnx").iterdir()
    from_cache, imports = predict(str(tmp_path), **LIST_IMPORTS)
    assert from_cache == pytest.approx(in_keras, abs=1e-4)
    assert_light(imports)
    cached.write_bytes(b"damaged")
    predict(str(tmp_path))
    assert cached.stat().st_size > 10**7


def test_a_run_is_cached_until_its_model_changes(files, cli, card, paint, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_RESNET_CACHE", str(tmp_path / "cache"))
    model, picture = load_keras(files / "model.keras")[0], paint("a.png", "green")
    for labels in card.labels, ("x", "y", "z"):
        save_model(model, tmp_path / "run/model.keras", replace(card, labels=labels))
        assert open_cached(str(tmp_path / "run"), None).engine == "ONNX Runtime"
        done = cli("predict", tmp_path / "run", picture, "--json", env=LIST_IMPORTS)
        assert objects(done)[0]["predictions"][0]["label"] == labels[1]
        assert_light(done.stderr)
