"""Every odd picture, through every decoder that we ship: the same pixels, or a refusal by name."""

import base64
import runpy
from dataclasses import asdict

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageDraw, PngImagePlugin

from keras_resnet import Classifier, ResizeRule
from keras_resnet.data.images import load_image
from keras_resnet.export.formats.encoded import load_pictures

RULES = [
    ResizeRule((48, 48)),
    ResizeRule((32, 48), 1.0, stretch=True, levels=(0, 4096)),
    ResizeRule((48, 48), decoding=1),
]
UNREAD = {"runner": {".heic"}, "serving": {".heic", ".tiff", ".avif"}, "browser": {".heic", ".tiff"}}


@pytest.fixture(scope="module")
def odd(shared, tmp_path_factory):
    folder, given = tmp_path_factory.mktemp("odd"), shared / "data/odd-images"
    dog = Image.open(given / "same-picture/reference.png").convert("RGB")
    xmp, text = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>', PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp.decode())
    for name, options in (
        ("xmp.jpg", {"xmp": xmp}),
        ("xmp.webp", {"xmp": xmp}),
        ("xmp.png", {"pnginfo": text}),
    ):
        dog.transpose(Image.Transpose.ROTATE_90).save(folder / name, **options)
    dog.resize((203, 99)).convert("1").save(folder / "one-bit.bmp")
    shape = Image.new("RGBA", (64, 64), (255, 255, 255, 0))
    ImageDraw.Draw(shape).ellipse((16, 16, 48, 48), "white")
    shape.save(folder / "white-shape.png")
    shape.save(folder / "white-shape.webp", lossless=True)
    return sorted([*folder.iterdir(), *given.glob("same-picture/*"), *given.glob("harder/*")])


@pytest.fixture
def readers(project, page, address):
    page.goto(address)
    script = """async ([bytes, rule]) => {
        const { readPicture } = await import("./resize.js");
        return [...await readPicture(new Blob([Uint8Array.from(atob(bytes), c => c.charCodeAt(0))]), rule)];
    }"""
    read_picture = runpy.run_path(str(project / "export/common.py"))["read_picture"]

    def for_rule(rule):
        serve = tf.function(
            lambda files: load_pictures(files, rule, 3), [tf.TensorSpec([None], tf.string)], autograph=False
        )
        return {
            "runner": lambda path: read_picture(path, asdict(rule)),
            "serving": lambda path: serve([path.read_bytes()]),
            "browser": lambda path: page.evaluate(
                script, [base64.b64encode(path.read_bytes()).decode(), asdict(rule)]
            ),
        }

    return for_rule


@pytest.mark.parametrize("rule", RULES, ids=["cropped", "stretched", "version 1"])
def test_every_decoder_sees_the_packages_pixels(rule, odd, readers):
    wrong = []
    for way, read in readers(rule).items():
        for path in odd:
            if path.suffix in UNREAD[way]:
                with pytest.raises(
                    Exception, match=r"cannot identify|is not a JPEG|this browser cannot read"
                ):
                    read(path)
            elif (
                gap := np.abs(np.ravel(read(path)) - load_image(path, rule).ravel().astype(int)).mean()
            ) > 2:
                wrong.append((way, path.name, gap))
    assert wrong == []


def test_each_is_a_golden_retriever_and_a_white_shape_is_no_blank(odd):
    dogs = [path for path in odd if path.parent.name == "harder" or path.stem == "xmp"]
    assert [best.label for (best,) in Classifier("resnet50").predict(dogs, top=1)] == [
        "golden retriever"
    ] * 14
    shape = load_image(next(path for path in odd if path.name == "white-shape.png"), RULES[0])
    assert (shape[24, 24, 0], shape[0, 0, 0]) == (255, 0)
