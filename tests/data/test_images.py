import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from keras_resnet import open_dataset
from keras_resnet.data.decoding import decode
from keras_resnet.data.images import UnreadablePicture, load_batches, load_image, ten_crops
from keras_resnet.data.preparation import prepare_data
from keras_resnet.resize_rule import ResizeRule

RULE = ResizeRule()


def encoded(picture, format="PNG", **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def distance(one, other):
    return np.abs(np.asarray(one, int) - np.asarray(other, int)).mean()


def test_every_way_of_saving_a_picture_reads_the_same(shared):
    folder = shared / "data/odd-images/same-picture"
    pictures = {file.name: load_image(file, RULE) for file in folder.iterdir()}
    assert len(pictures) == 18
    assert distance(pictures.pop("grey-16-bit.png"), pictures.pop("grey.png")) < 1
    reference = pictures["reference.png"]
    assert distance(reference, reference[:, ::-1]) > 20
    assert {name for name, picture in pictures.items() if distance(picture, reference) > 5} == set()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("900-megapixels.png", "limit"),
        ("empty.jpg", "empty"),
        ("error-page.jpg", "not a picture"),
        ("truncated.jpg", "truncated"),
    ],
)
def test_broken_files_are_refused_by_name(shared, name, cause):
    with pytest.raises(UnreadablePicture) as refusal:
        load_image(shared / "data/odd-images/broken" / name, RULE)
    assert name in str(refusal.value)
    assert cause in refusal.value.reason


def test_a_200_megapixel_photo_is_read_and_pillows_limit_is_put_back():
    limit = Image.MAX_IMAGE_PIXELS
    photo = encoded(Image.new("L", (16320, 12240), 90), "JPEG")
    assert (np.concatenate(list(load_batches([photo] * 3, RULE))) == 90).all()
    assert limit == Image.MAX_IMAGE_PIXELS


def test_postscript_is_never_run():
    with pytest.raises(UnreadablePicture, match="not a picture"):
        decode(encoded(Image.new("RGB", (8, 8)), "EPS"))


def test_hidden_pixels_show_as_white():
    assert decode(encoded(Image.new("RGBA", (2, 2), (255, 0, 0, 0)))).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("scale", [1 / 255, -1, np.nan])
def test_arrays_in_another_range_are_refused(scale):
    with pytest.raises(UnreadablePicture, match="255"):
        decode(np.full((4, 4, 3), 200.0) * scale)


@given(
    st.integers(8, 300),
    st.integers(8, 300),
    st.sampled_from([0.875, 0.95, 1.0]),
    st.sampled_from(["bilinear", "bicubic"]),
)
def test_the_rule_is_a_resize_of_the_short_side_and_then_a_rounded_centre_crop(width, height, crop, kind):
    picture = Image.fromarray(np.random.default_rng(0).integers(64, 192, (height, width, 3), np.uint8))
    short = int(48 / crop)
    scaled = [int(short * side / min(width, height)) for side in (width, height)]
    left, top = (round((side - 48) / 2) for side in scaled)
    expected = picture.resize(scaled, Image.Resampling[kind.upper()]).crop((left, top, left + 48, top + 48))
    # Pillow rounds between its two passes, and chooses their order by the sizes.
    np.testing.assert_allclose(
        load_image(picture, ResizeRule((48, 48), crop, kind)).astype(int), expected, atol=2
    )


def test_decoding_a_large_jpeg_at_reduced_scale_gives_the_same_picture(shared):
    with Image.open(shared / "data/odd-images/same-picture/reference.png") as small:
        photo = encoded(
            small.convert("RGB").resize((4000, 3000), Image.Resampling.LANCZOS), "JPEG", quality=92
        )
    assert decode(photo, min_side=512).size == (1000, 750)
    assert distance(load_image(photo, RULE), load_image(decode(photo), RULE)) < 1


def test_ten_crops_are_the_centre_the_corners_and_their_mirrors():
    pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
    crops = ten_crops(pixels, ResizeRule((4, 4), 0.5))
    expected = [
        pixels[top : top + 4, left : left + 4] for top, left in [(2, 4), (0, 0), (0, 8), (4, 0), (4, 8)]
    ]
    np.testing.assert_array_equal(crops, expected + [crop[:, ::-1] for crop in expected])


GREY = np.random.default_rng(0).integers(0, 256, (6, 24, 24), np.uint8)
GREY[3:] //= 4  # the dark class, which only absolute levels tell from the other


@pytest.mark.parametrize(
    ("deepen", "dtype"),
    [
        (lambda x: x * 16, "uint16"),
        (lambda x: 29000 + 2 * x, "uint16"),
        (lambda x: 8 * x - 1000, "int32"),
        (lambda x: x / 255, "float32"),
        (lambda x: 20 + x / 10, "float32"),
    ],
)
def test_a_model_takes_one_range_from_its_deep_training_pictures(deepen, dtype):
    files = [
        encoded(Image.fromarray(deepen(picture.astype(float)).astype(dtype)), "TIFF") for picture in GREY
    ]
    levels = prepare_data(
        open_dataset({"train": (files, [0, 0, 0, 1, 1, 1]), "val": (files[:1], [0])}), 0, 0
    ).levels
    rule = ResizeRule((24, 24), 1.0, levels=levels)
    np.testing.assert_allclose([load_image(file, rule)[..., 0].astype(int) for file in files], GREY, atol=1)


def test_a_hot_pixel_does_not_flatten_a_thermal_picture():
    values = 29000 + np.resize(GREY[0], (200, 200)).astype(np.uint16)
    values[0, 0], values[0, 1] = 65535, 0
    assert np.std(decode(values)) > 60


def test_arrays_as_other_libraries_leave_them():
    picture = np.dstack(GREY[:3])
    overshot = picture + np.select([picture > 250, picture < 5], [20.0, -20.0])
    assert distance(decode(overshot), picture) < 0.2
    assert distance(decode(np.dstack([picture, np.ones((24, 24))])), picture) == 0
    assert distance(decode(picture > 99), (picture > 99) * 255) == 0
    for unit in (
        picture / 254,
        np.dstack([picture / 255, np.full((24, 24), 255)]),
        picture - 116.0,
        picture / 58 - 2,
    ):
        with pytest.raises(UnreadablePicture, match="255"):
            decode(unit)
