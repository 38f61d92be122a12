"""The folder that `export --platform web` writes, on a plain static host."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import keras_resnet
from keras_resnet import Spec, export

expect.set_options(timeout=120_000)
SETTINGS = {"recipe": "tricks", "steps": 60, "batch_size": 16, "min_epoch_steps": 20}
SPEC = Spec((1, 1), (8, 16), stem="cifar")


@pytest.fixture(scope="module")
def photos(make_photos, tmp_path_factory):
    return make_photos(tmp_path_factory.mktemp("photos"), {"cat": 60, "dog": 60})


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    return keras_resnet.train(photos, SPEC, tmp_path_factory.mktemp("run"), **SETTINGS)


@pytest.fixture(scope="module")
def site(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    export.to_folder(run, folder / "my model", platform="web")
    return folder


@pytest.fixture
def ready(page, site, serve):
    address, fetched = serve(site), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(f"{address}my model/")
    expect(page.get_by_role("status")).to_contain_text("model.int8.onnx: 2 labels")
    yield page
    assert all(url.removeprefix("blob:").startswith(address) for url in fetched)


def test_it_labels_at_once_says_when_it_is_done_and_names_each_bad_file(ready, photos, shared, tmp_path):
    Image.fromarray(np.uint8(255 * (np.indices((16, 16)).sum(axis=0) // 2 % 2))).save(
        tmp_path / "stripes.png"
    )
    (tmp_path / "notes.txt").write_text("a cat")
    (tmp_path / "cut.png").write_bytes((photos / "cat/0.png").read_bytes()[:40])
    heic = next((shared / "data/odd-images/same-picture").glob("*.heic"))
    ready.evaluate("""() => {
        const bar = document.querySelector("progress");
        window.shown = new Set();
        new MutationObserver(() => shown.add(bar.value)).observe(bar, { attributes: true });
    }""")
    others = (tmp_path / name for name in ("stripes.png", "notes.txt", "cut.png"))
    ready.set_input_files("#photos", [photos / "dog/0.png", *others, heic])
    expect(ready.get_by_role("status")).to_have_text(
        "Done: 2 labelled by model.int8.onnx, and 3 could not be read."
    )
    assert ready.evaluate("[...shown]") == [0, 1, 2, 3, 4, 5]
    expect(ready.locator("article .label").first).to_have_text("dog")
    assert [one.is_visible() for one in ready.locator("article .unknown").all()] == [
        False,
        True,
        False,
        False,
        False,
    ]
    expect(ready.locator(".error")).to_contain_text(["not a picture", "damaged", "HEIC"])


def test_a_wrong_model_or_a_whole_folder_costs_neither_the_model_nor_the_photos(ready, run, photos, tmp_path):
    export.to_folder(run, tmp_path)
    ready.set_input_files("#photos", photos / "cat/0.png")
    ready.set_input_files("#model", tmp_path / "model.tflite")
    expect(ready.get_by_role("alert")).to_contain_text("model.tflite: this page runs only ONNX files")
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut/model.onnx").write_bytes((tmp_path / "model.onnx").read_bytes()[:999])
    ready.set_input_files("#model", tmp_path / "cut/model.onnx")
    expect(ready.get_by_role("alert")).to_contain_text("cut short")
    ready.set_input_files("#photos", photos / "dog/1.png")
    expect(ready.locator("article .label").first).to_have_text("dog")
    shutil.rmtree(tmp_path / "cut")

    drag = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    session = ready.context.new_cdp_session(ready)
    for event in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event, "x": 300, "y": 150, "data": drag})
    expect(ready.get_by_role("status")).to_have_text("Done: 1 labelled by model.onnx.")
    expect(ready.locator("article h2")).to_have_text(["1.png"])
    expect(ready.get_by_role("alert")).to_be_hidden()


def test_the_camera_labels_until_it_is_stopped(ready):
    ready.get_by_text("Use the camera").click()
    expect(ready.locator("#live .label")).to_have_count(2)
    track = ready.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
    ready.get_by_text("Stop the camera").click()
    expect(ready.locator("#live")).to_be_hidden()
    assert track.evaluate("track => track.readyState") == "ended"


def test_a_number_comes_with_its_interval(ready, photos, tmp_path):
    files = sorted(photos.glob("*/*"))
    run = keras_resnet.train(
        (files, [0.5 + (file.parent.name == "dog") for file in files]), SPEC, tmp_path / "run", **SETTINGS
    )
    ready.set_input_files("#model", export.to_onnx(run, tmp_path / "number.onnx").path)
    ready.set_input_files("#photos", files[0])
    expect(ready.get_by_role("status")).to_have_text("Done: 1 labelled by number.onnx.")
    value, margin = map(float, ready.locator(".percent").inner_text().split("±"))
    ((low, high),) = keras_resnet.Classifier(run).predict(files[0])[0].intervals.values()
    assert [value - margin, value + margin] == pytest.approx([low, high], abs=0.02)


def luminance(colour):
    values = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    return np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_without_npm_the_runtime_is_pinned_and_a_failed_download_can_be_retried(
    scheme, browser, run, site, serve, tmp_path, monkeypatch
):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    export.to_folder(run, tmp_path, platform="web", float16=True)
    source, replies = json.loads((tmp_path / "settings.json").read_bytes())["runtime"], ["none"]
    assert re.fullmatch(r"https://.*@[\d.]+/dist/", source)

    def stand_in(route):
        content = (site / "my model" / route.request.url.removeprefix(source)).read_bytes()
        if replies[-1] == "none":
            return route.abort()
        return route.fulfill(
            body=content + b" " * (replies[-1] == "altered"), headers={"Access-Control-Allow-Origin": "*"}
        )

    with browser.new_page(color_scheme=scheme) as page:
        page.route(f"{source}*", stand_in)
        page.goto(serve(tmp_path))
        for reply in ("altered", "right"):
            expect(page.get_by_role("alert")).to_contain_text("runs the model could not be downloaded")
            styles = page.get_by_role("alert").evaluate(
                "e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"
            )
            dark, light = sorted(map(luminance, styles))
            assert (light + 0.05) / (dark + 0.05) > 7
            replies.append(reply)
            page.get_by_text("Try again").click()
        expect(page.get_by_role("status")).to_contain_text("model.float16.onnx: 2 labels")
