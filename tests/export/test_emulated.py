"""An Arm machine under QEMU, and the Android code on a Java machine. `make test-emulated` runs these."""

import json
import platform
import re
import subprocess
import sys
from pathlib import Path

import mediapipe
import numpy as np
import pytest
from mediapipe.tasks.python import BaseOptions, vision
from PIL import Image

from keras_resnet import Classifier, export, train

pytestmark = pytest.mark.emulated

CORTEX_A72 = """processor\t: 0
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3

"""
# Android's own class cannot run off a device.
BITMAP = """
package android.graphics

class Bitmap(val pixels: IntArray, val width: Int, val height: Int, val config: Config) {
    enum class Config { ARGB_8888, HARDWARE }

    fun copy(config: Config, mutable: Boolean) = Bitmap(pixels, width, height, config)

    fun getPixels(into: IntArray, offset: Int, stride: Int, x: Int, y: Int, width: Int, height: Int) {
        check(config != Config.HARDWARE)
        System.arraycopy(pixels, y * this.width + x, into, offset, width * height)
    }

    companion object {
        fun createBitmap(pixels: IntArray, width: Int, height: Int, config: Config) =
            Bitmap(pixels, width, height, config)
    }
}
"""
ANDROID_APP = """
import android.graphics.Bitmap
import keras_resnet.ResizeRule

fun main() {
    %s
    val input = java.io.DataInputStream(System.`in`)
    while (true) {
        System.out.write(rule.sampleSize(input.readInt(), input.readInt()))
        System.out.flush()
        val (width, height) = List(2) { input.readInt() }
        val bytes = ByteArray(4 * width * height).also { input.readFully(it) }
        val pixels = IntArray(width * height).also { java.nio.ByteBuffer.wrap(bytes).asIntBuffer().get(it) }
        val prepared = rule.prepare(Bitmap(pixels, width, height, Bitmap.Config.HARDWARE))
        check(prepared.config == Bitmap.Config.ARGB_8888)
        val out = java.nio.ByteBuffer.allocate(4 * prepared.pixels.size)
        out.asIntBuffer().put(prepared.pixels)
        System.out.write(out.array())
        System.out.flush()
    }
}
"""


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.fixture(scope="module")
def flowers(shared):
    return shared / "data/flowers"


@pytest.fixture(scope="module")
def model(flowers, tmp_path_factory):
    return train(flowers, out=tmp_path_factory.mktemp("run"), recipe="probe", image_size=160)


@pytest.fixture(scope="module")
def pictures(flowers):
    return sorted(flowers.glob("val/*/*"))[::3]


@pytest.fixture(scope="module")
def arm_python(tmp_path_factory):
    root = tmp_path_factory.mktemp("arm")
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    sources = [*Path("/etc/apt/sources.list.d").glob("debian.sources")]
    run(
        "mmdebstrap",
        "--variant=extract",
        "--arch=arm64",
        "--include=python3,libstdc++6",
        release,
        root,
        *sources,
    )
    (python,) = root.glob("usr/bin/python3.[0-9][0-9]")
    version = python.name.removeprefix("python")
    tags = [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "_2_17", "2014")]
    wheels = ["onnxruntime", "ai-edge-litert", "numpy", "pillow", "--only-binary=:all:", "--no-compile"]
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--target",
        root / "site",
        f"--python-version={version}",
        *tags,
        *wheels,
    )
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text(CORTEX_A72)  # both runtimes crash on the host's
    return ["qemu-aarch64", "-cpu", "cortex-a72", "-E", f"PYTHONPATH={root / 'site'}", "-L", root, python]


def test_both_int8_files_give_the_same_labels_on_arm(model, flowers, pictures, arm_python, project, tmp_path):
    assert run(*arm_python, "-c", "import platform; print(platform.machine())").strip() == "aarch64"
    export.to_folder(model, tmp_path, int8=flowers, formats=["onnx", "tflite"])
    for runner, name in (("run_litert.py", "model.int8.tflite"), ("run_onnx.py", "model.int8.onnx")):
        lines = run(*arm_python, project / "export" / runner, tmp_path / name, *pictures).splitlines()
        found = [json.loads(line)["predictions"][0]["label"] for line in lines]
        same = np.equal(found, [best.label for best, *_ in Classifier(tmp_path / name).predict(pictures)])
        print(f"\n{name}: x86's label on {same.sum()} of {len(same)} pictures")
        assert same.mean() >= 0.99 and len(same) == 100


def as_from_a_phone(path, number):
    """Enlarged to 12 megapixels or to 16:9, either way up, with a sensor's grain."""
    size = [(4032, 3024), (3840, 2160), (3024, 4032), (2160, 3840)][number % 4]
    pixels = np.asarray(Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR))
    grain = np.random.default_rng(number).integers(0, 17, (size[1], size[0], 1), np.uint8)
    return pixels.clip(8, 247) - 8 + grain


@pytest.mark.parametrize("name", ["fine-tuned", "resnet18"])
def test_the_phone_guides_agree_with_predict(name, model, flowers, pictures, shared, tmp_path):
    if name == "resnet18":
        model, flowers = name, shared / "data/imagenet-sample"
        pictures = sorted(flowers.glob("*/*"))[::3][:100]
    report = export.to_folder(model, tmp_path, platform="android", int8=flowers)
    (tmp_path / "Bitmap.kt").write_text(BITMAP)
    (tmp_path / "App.kt").write_text(ANDROID_APP % re.search("val rule.*", report.usage)[0])
    run("kotlinc", "-nowarn", "ResizeRule.kt", "Bitmap.kt", "App.kt", "-d", "android", cwd=tmp_path)
    ours = Classifier(report.files[0].path)

    file, same = tmp_path / "photo.jpg", {"Android": [], "unprepared": []}
    options = vision.ImageClassifierOptions(BaseOptions(model_asset_path=str(ours.file)))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(["kotlin", "-cp", tmp_path / "android", "AppKt"], **pipes) as android,
        vision.ImageClassifier.create_from_options(options) as phone,
    ):
        for number, path in enumerate(pictures):
            Image.fromarray(as_from_a_phone(path, number)).save(file, quality=92)
            seen = prepared(android, file, ours.card.resize.size), Image.open(file)
            expected = ours.probabilities(file)[0]
            for agreed, pixels in zip(same.values(), seen, strict=True):
                result = phone.classify(
                    mediapipe.Image(mediapipe.ImageFormat.SRGB, np.array(pixels, order="C"))
                )
                agreed.append(expected[result.classifications[0].categories[0].index] == expected.max())
    print(f"\n{name}: { {way: int(sum(agreed)) for way, agreed in same.items()} } of {len(pictures)}")
    assert np.mean(same["Android"]) >= 0.98


def prepared(app, file, size):
    """Pillow stands in for the phone's JPEG decoder, at the sample size that the app asks for."""

    def ask(message, length):
        app.stdin.write(message)
        app.stdin.flush()
        return app.stdout.read(length)

    photo = Image.open(file)
    (sample,) = ask(np.array(photo.size, ">i4").tobytes(), 1)
    photo.draft(None, (photo.width // sample, photo.height // sample))
    pixels = ask(np.array(photo.size, ">i4").tobytes() + photo.tobytes("raw", "XRGB"), 4 * size[0] * size[1])
    return np.frombuffer(pixels, np.uint8).reshape(*size, 4)[..., 1:]
