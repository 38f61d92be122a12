from itertools import count, islice

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from sklearn.datasets import load_digits, load_sample_image

import keras_resnet
from keras_resnet import Classifier, InputError, ResizeRule
from keras_resnet.data.images import UnreadablePicture, load_image, ten_crops


@pytest.fixture(scope="module")
def classifier(files):
    return Classifier.load(files / "model.onnx")


def test_every_kind_of_picture_alone_or_in_a_list(classifier, paint, by_hand):
    path = paint("a.png", (20, 60, 200))
    array = np.asarray(Image.open(path))
    kinds = [
        path,
        str(path),
        path.read_bytes(),
        Image.open(path),
        array,
        np.float32(array),
        tf.constant(array),
    ]
    expected = by_hand(array[None])[0]
    for pictures in [*kinds, *([kind] for kind in kinds), array[None], np.array([str(path)]), iter([path])]:
        ((first, second),) = classifier.predict(pictures, top=2)
        assert (first.label, first.index, second.label, second.index) == ("blue", 2, "green", 1)
        assert first.probability == pytest.approx(expected[2], abs=1e-5)


def test_results_keep_their_order_across_batches_and_broken_pictures(classifier, by_hand):
    colours = np.random.default_rng(0).integers(0, 256, (70, 1, 1, 3), np.uint8)
    broken = {0, 5, *range(16, 32), 69}
    results = list(classifier.stream(b"?" if i in broken else colour for i, colour in enumerate(colours)))
    assert {i for i, result in enumerate(results) if isinstance(result, UnreadablePicture)} == broken
    good = sorted(set(range(70)) - broken)
    np.testing.assert_allclose([results[i] for i in good], by_hand(colours[good]), atol=1e-5)


def test_an_endless_source_is_read_only_a_little_ahead(classifier):
    taken = count()
    endless = (np.zeros((4, 4, 3), np.uint8) for _ in taken)
    assert len(list(islice(classifier.stream(endless), 5))) == 5
    assert next(taken) < 100


def test_a_source_may_refill_one_buffer(classifier, by_hand):
    colours = np.random.default_rng(0).integers(0, 256, (40, 1, 1, 3), np.uint8)

    def frames():
        frame = np.empty((60, 80, 3), np.uint8)
        for colour in colours:
            frame[:] = colour
            yield frame

    np.testing.assert_allclose(classifier.probabilities(frames()), by_hand(colours), atol=1e-5)


def test_ten_crops_are_averaged(classifier, card, by_hand):
    blocks = np.random.default_rng(0).integers(0, 256, (3, 2, 3, 3), np.uint8)
    pictures = blocks.repeat(20, axis=1).repeat(20, axis=2)
    expected = [by_hand(ten_crops(picture, card.resize)).mean(axis=0) for picture in pictures]
    np.testing.assert_allclose(classifier.probabilities(pictures, crops=10), expected, atol=1e-5)
    assert not np.allclose(classifier.probabilities(pictures), expected, atol=1e-2)


def test_limits(classifier, images):
    assert classifier.predict([]) == []
    assert classifier.probabilities([]).shape == (0, 3)
    assert len(classifier.predict(images[0], top=99)[0]) == 3
    assert [one.index for one in classifier.best(np.array([0.2, 0.4, 0.4]))] == [1, 2, 0]
    with pytest.raises(InputError, match="top must"):
        classifier.predict(images, top=0)
    with pytest.raises(InputError, match="crops must"):
        classifier.probabilities(images, crops=5)
    with pytest.raises(InputError, match=r"absent\.jpg"):
        classifier.predict([images[0], "absent.jpg"])


def test_a_foreign_model_needs_its_preprocessing_and_gets_no_names(colour_model, paint):
    model, picture = colour_model(), paint("a.png", "red")
    with pytest.raises(InputError, match="input range"):
        Classifier(model)
    reverse = lambda images: images[..., ::-1]  # noqa: E731
    assert Classifier(model, preprocess=reverse).predict(picture)[0][0].label == "2"
    assert Classifier(model, preprocess=reverse, labels=list("abc")).predict(picture)[0][0].label == "c"
    with pytest.raises(InputError, match="3 classes but 2 labels"):
        Classifier(model, preprocess=reverse, labels=list("ab"))


def test_a_foreign_file_that_ends_in_logits_gives_probabilities(colour_model, tmp_path, images, by_hand):
    path = tmp_path / "logits.tflite"
    model = colour_model(None, [keras.layers.Rescaling(1, offset=5)])
    path.write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    foreign = Classifier(path, preprocess=np.asarray, resize=ResizeRule((12, 16), crop=1))
    np.testing.assert_allclose(foreign.probabilities(images), by_hand(images), atol=1e-5)


def test_scores_that_mean_nothing_are_refused(colour_model):
    with pytest.raises(InputError, match="softmax over one class"):
        Classifier(colour_model(after=[keras.layers.Dense(1, "softmax")]), preprocess=np.asarray)
    with pytest.raises(InputError, match="NaN"):
        Classifier(colour_model(after=[keras.layers.Rescaling(np.nan)]), preprocess=np.asarray).predict(
            np.zeros((4, 4, 3))
        )


def test_our_body_inside_a_users_model_needs_no_options_and_follows_its_weights(images):
    body = keras_resnet.ResNet20(weights=None, include_top=False, pooling="avg", input_shape=(16, 16, 3))
    model = keras.Sequential(
        [keras.Input((16, 16, 3)), body, keras.layers.Dropout(0.5), keras.layers.Dense(4)]
    )
    classifier = Classifier(model)
    batch = np.float32([load_image(image, classifier.card.resize) for image in images])
    for gain in (0.01, -0.5):
        model.layers[-1].kernel.assign(model.layers[-1].kernel * gain)
        np.testing.assert_allclose(
            classifier.probabilities(images), keras.ops.softmax(model(batch)), atol=1e-4
        )


def test_a_grey_model_is_given_luma():
    model = keras.Sequential([keras.Input((1, 1, 1)), keras.layers.Flatten(), keras.layers.Dense(2)])
    model.set_weights([np.array([[0.01, 0]]), np.zeros(2)])
    picture = Image.new("RGB", (4, 4), (200, 30, 90))
    ((bright, dark),) = Classifier(model, preprocess=np.asarray).probabilities(picture)
    assert 100 * np.log(bright / dark) == pytest.approx(picture.convert("L").getpixel((0, 0)), abs=0.5)


def test_a_flattened_batch_is_not_one_picture(classifier, images):
    for flattened in (images.reshape(len(images), -1), load_digits().data * 15, np.ones((5, 784), np.uint8)):
        with pytest.raises(InputError, match="flattened"):
            classifier.predict(flattened)
    photo = np.asarray(Image.fromarray(load_sample_image("china.jpg")).convert("L").resize((1024, 768)))
    assert len(classifier.predict(photo)) == len(classifier.predict(photo[:64, :64])) == 1
