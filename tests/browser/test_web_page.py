"""The page in export/web, on onnxruntime-web."""

import base64
import io
from dataclasses import asdict

import keras
import numpy as np
import onnx
import pytest
from PIL import Image
from playwright.sync_api import expect

from keras_resnet import Card, Classifier, ResizeRule, ResNet20, export, save_model
from keras_resnet.data.images import load_image

expect.set_options(timeout=120_000)


@pytest.fixture
def page(page, address):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address)
    expect(page.locator("#status")).to_have_text("No model yet.")
    yield page
    assert all(url.removeprefix("blob:").startswith(address) for url in fetched)


def png(pixels):
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG")
    return encoded.getvalue()


def drop(page, files):
    script = """files => {
        const dataTransfer = new DataTransfer();
        for (const [name, content] of Object.entries(files))
            dataTransfer.items.add(new File([Uint8Array.from(atob(content), c => c.charCodeAt(0))], name));
        document.querySelector("#drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, {name: base64.b64encode(content).decode() for name, content in files.items()})


def test_the_resize_rule_is_the_packages(page):
    script = """async ([bytes, rule]) => {
        const { readPicture } = await import("./resize.js");
        return [...await readPicture(new Blob([new Uint8Array(bytes)]), rule)];
    }"""
    generator = np.random.default_rng(0)
    for _ in range(30):
        # Mid tones: where bicubic overshoot clips, the result depends on which axis Pillow takes first.
        picture = png(generator.integers(40, 216, (*generator.integers(3, 90, 2), 3), np.uint8))
        size = tuple(generator.integers(4, 33, 2).tolist())
        rule = ResizeRule(size, generator.choice([0.875, 0.95, 1]), generator.choice(["bilinear", "bicubic"]))
        pixels = page.evaluate(script, [list(picture), asdict(rule)])
        np.testing.assert_allclose(pixels, load_image(picture, rule).ravel(), atol=2)


def test_dropped_files_odd_labels_and_bad_files(page, tmp_path):
    labels = ("<img src=x onerror=alert(1)>", "犬", "=1+1")
    keras.utils.set_random_seed(0)
    model = ResNet20(weights=None, classes=3, input_shape=(24, 32, 3))
    save_model(model, tmp_path / "model.keras", Card(labels, ResizeRule((24, 32))))
    export.to_onnx(tmp_path / "model.keras", tmp_path / "model.onnx", batch=2)
    whole, bare = (tmp_path / "model.onnx").read_bytes(), onnx.load(tmp_path / "model.onnx")
    del bare.metadata_props[:]
    picture = png(np.random.default_rng(0).integers(0, 256, (50, 40, 3), np.uint8))

    drop(page, {"<b>.png": picture, "broken.jpg": b"<html>"})
    expect(page.locator("#status")).to_contain_text("add an .onnx model")
    drop(page, {"cut.onnx": whole[:5000]})
    expect(page.get_by_role("alert")).to_contain_text("Cannot open cut.onnx: it is cut short")
    drop(page, {"bare.onnx": bare.SerializeToString()})
    expect(page.get_by_role("alert")).to_contain_text("Cannot open bare.onnx: it has no labels")
    drop(page, {"model.onnx": whole})
    expect(page.locator("article h2")).to_have_text(["<b>.png", "broken.jpg"])
    expect(page.locator(".error").last).to_contain_text("Cannot label this file")
    (expected,) = Classifier.load(tmp_path / "model.onnx").predict(picture)
    assert page.locator(".label").all_inner_texts() == [one.label for one in expected]
    shown = page.locator("meter").evaluate_all("meters => meters.map(meter => meter.value)")
    np.testing.assert_allclose(shown, [one.probability for one in expected], atol=1e-3)


def test_real_photos_get_the_packages_labels(page, shared, tmp_path):
    export.to_onnx("resnet18", tmp_path / "model.onnx")
    odd = (shared / "data/odd-images/same-picture").iterdir()
    photos = sorted(path for path in odd if path.suffix not in (".heic", ".tiff"))  # Chromium reads neither
    photos += sorted((shared / "data/imagenet-sample").glob("*/*"))[::25]
    page.set_input_files("#model", tmp_path / "model.onnx")
    page.set_input_files("#photos", photos)
    expect(page.locator("article")).to_have_count(len(photos))
    expected = [best.label for (best,) in Classifier.load(tmp_path / "model.onnx").predict(photos, top=1)]
    assert page.locator("li:first-child .label").all_inner_texts() == expected
    assert expected[0] == "golden retriever"


@pytest.mark.parametrize(
    ("task", "channels"), [("multilabel", 3), ("regression", 1), ("binary", 3), ("single", 3)]
)
def test_every_task_is_shown_as_in_python(task, channels, page, tmp_path):
    keras.utils.set_random_seed(0)
    width = 1 if task == "binary" else 2
    model = ResNet20(
        weights=None,
        blocks=(1, 1, 1),
        classes=width,
        classifier_activation=None,
        input_shape=(24, 32, channels),
    )
    path = export.to_onnx(model, tmp_path / "model.onnx", labels=["a", "b"], task=task).path
    picture = png(np.random.default_rng(0).integers(0, 256, (50, 40, 3), np.uint8))
    drop(page, {"model.onnx": path.read_bytes(), "a.png": picture})
    expect(page.locator(".label")).to_have_count(2)
    shown = dict(
        zip(page.locator(".label").all_inner_texts(), page.locator(".percent").all_inner_texts(), strict=True)
    )
    found = [float(shown[name].rstrip("%")) / (1 if task == "regression" else 100) for name in "ab"]
    (expected,) = Classifier(path).probabilities(picture)
    np.testing.assert_allclose(found, expected, rtol=0.01, atol=2e-3)
    assert page.locator(".present").count() == ((expected >= 0.5).sum() if task == "multilabel" else 0)
