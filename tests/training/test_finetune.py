import numpy as np
import pytest
from PIL import Image, ImageDraw

import keras_resnet
from keras_resnet.data.splits import Split
from keras_resnet.training.probe import fit_head


def test_finetuning_learns_flowers_and_leaves_the_stem_and_the_norms_alone(shared, tmp_path):
    flowers = keras_resnet.open_dataset(shared / "data/flowers")
    few = {name: split.take(range(0, len(split), 5)) for name, split in flowers.splits.items()}
    data = keras_resnet.from_arrays({n: (s.sources, s.labels) for n, s in few.items()}, flowers.classes)
    run = keras_resnet.train(
        data, "resnet18", tmp_path, epochs=2, image_size=96, precision="float32", teacher="dinov2-small"
    )
    assert run.record["settings"]["recipe"]["learning_rate"] == pytest.approx(
        0.015 * 0.5 ** (2 / 3), abs=1e-5
    )
    assert [row["epoch"] for row in run.history] == [0, 1, 2]
    # Sixty pictures are too few to choose an epoch.
    assert run.record["result"]["top1"] == pytest.approx(run.history[-1]["val_accuracy"], abs=1e-5)
    assert run.history[-1]["val_accuracy"] > 0.65  # chance is 0.2
    tuned, start = run.load_model(), keras_resnet.ResNet18()
    for layer in start.layers[:-1]:
        if layer.weights:
            kept = np.array_equal(tuned.get_layer(layer.name).get_weights(), layer.get_weights())
            assert kept == (layer.name.startswith("stem") or len(layer.weights) > 1), layer.name


def drawn(count, size, draw):
    random, pictures = np.random.default_rng(0), []
    for number in range(count):
        picture = Image.fromarray(random.integers(90, 160, (*size[::-1], 3), np.uint8))
        draw(ImageDraw.Draw(picture), number % 2, random)
        pictures.append(np.asarray(picture))
    return np.stack(pictures), np.arange(count) % 2


def arrow(pen, leftward, random):
    outline = np.array([(-14, -3), (3, -3), (3, -10), (15, 0), (3, 10), (3, 3), (-14, 3)]) * (
        1 - 2 * leftward,
        1,
    )
    points = outline * random.uniform(0.8, 1.3) + random.uniform(22, 42, 2)
    pen.polygon(points.ravel().tolist(), tuple(random.integers(190, 256, 3).tolist()))


def mark_at_the_end(pen, marked, random):
    left, top = random.integers(132, 137), random.integers(2, 40)
    if marked:
        pen.rectangle((left, top, left + 6, top + 6), "black")


@pytest.mark.parametrize(("draw", "size"), [(arrow, (64, 64)), (mark_at_the_end, (144, 48))])
def test_the_defaults_learn_a_direction_and_a_mark_at_the_edge_and_int8_keeps_them(draw, size, tmp_path):
    pictures, labels = drawn(200, size, draw)
    data = {"train": (pictures[:100], labels[:100]), "test": (pictures[100:], labels[100:])}
    run = keras_resnet.train(data, out=tmp_path / "run", image_size=64, aspect=size[0] / size[1], epochs=8)
    assert run.record["result"]["top1"] >= 0.97
    assert draw is not arrow or not run.record["settings"]["recipe"]["flip"]
    file = keras_resnet.export.to_tflite(run, tmp_path / "m.tflite", int8=data, calibration_pictures=20)
    assert keras_resnet.evaluate(file.path, data).top1 >= 0.97


def test_the_finetuning_rate_follows_the_size_of_the_weights():
    model, rates = keras_resnet.ResNet(keras_resnet.Spec((1,), (4,), stem="cifar")), []
    for _ in range(2):
        keras_resnet.compile_model(model, "finetune", 10)
        rates.append(float(model.optimizer.learning_rate))
        model.set_weights([weight * 15 for weight in model.get_weights()])
    assert rates[1] == pytest.approx(15 * rates[0], rel=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_probe_is_a_head_for_raw_features_and_does_not_favour_large_classes(classes):
    random = np.random.default_rng(0)
    centres = 50 + 2 * np.eye(8)[:classes]
    labels, balanced = np.repeat(range(classes), [900] + [30] * (classes - 1)), np.arange(2000) % classes
    kernel, bias = fit_head(
        random.normal(centres[labels]), Split([], labels, []), balance=1, inverse_penalty=10
    )
    guesses = (random.normal(centres[balanced]) @ kernel + bias).argmax(1)
    assert min((guesses[balanced == label] == label).mean() for label in range(classes)) > 0.7
