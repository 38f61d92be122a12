import numpy as np
import pytest

import keras_resnet
from keras_resnet.data.splits import Split
from keras_resnet.training.probe import fit_head


def test_finetuning_learns_flowers_and_leaves_the_early_stages_alone(shared, tmp_path):
    flowers = keras_resnet.open_dataset(shared / "data/flowers")
    few = {name: split.take(range(0, len(split), 5)) for name, split in flowers.splits.items()}
    data = keras_resnet.from_arrays({n: (s.sources, s.labels) for n, s in few.items()}, flowers.classes)
    run = keras_resnet.train(data, "resnet18", tmp_path, epochs=3, image_size=128, precision="float32")
    assert [row["epoch"] for row in run.history] == [0, 1, 2, 3]
    assert run.record["result"]["top1"] == pytest.approx(
        max(r["val_accuracy"] for r in run.history), abs=1e-5
    )
    assert run.history[-1]["val_accuracy"] > 0.65  # chance is 0.2
    tuned, start = run.load_model(), keras_resnet.ResNet18()
    for layer in start.layers:
        if layer.weights and layer.name.startswith(("stem", "stage1", "stage2")):
            np.testing.assert_equal(tuned.get_layer(layer.name).get_weights(), layer.get_weights())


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
