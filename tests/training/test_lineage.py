"""A picture keeps its side through every later run, and a model that goes on keeps what it knew."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_digits

import keras_resnet
from keras_resnet import Classifier, InputError, Spec, evaluate
from keras_resnet.compression.pictures import train_val_test
from keras_resnet.data.preparation import prepare_data
from keras_resnet.lineage import Generation, Lineage, sides_of

DIGITS = load_digits()
SCRATCH = {"recipe": "tricks", "steps": 250, "batch_size": 32, "augment": "none", "flip": False, "mixup": 0.0}


def write(folder, rows, classes=range(5)):
    for row in rows:
        if DIGITS.target[row] in classes:
            (path := folder / str(DIGITS.target[row]) / f"{row}.png").parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(np.uint8(DIGITS.images[row] * 255 / 16)).save(path)
    return folder


def sides(run):
    return {side: set(names) for side, names in json.loads((run.path / "split.json").read_text()).items()}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write(tmp_path_factory.mktemp("photos"), range(800))


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return write(tmp_path_factory.mktemp("fresh"), range(1000, 1797))


@pytest.fixture(scope="module")
def base(photos, tmp_path_factory):
    spec = Spec((1, 1), (16, 32), stem="cifar")
    return keras_resnet.train(photos, spec, tmp_path_factory.mktemp("base"), val_share=0.1, **SCRATCH)


def test_a_grown_folder_and_another_seed_move_no_picture(base, photos, tmp_path):
    grown = write(shutil.copytree(photos, tmp_path / "grown"), range(800, 900))
    second = keras_resnet.train(
        grown, base.path / "model.keras", tmp_path / "second", seed=1, epochs=1, val_share=0.1
    )
    assert all(names < sides(second)[side] for side, names in sides(base).items())
    # The third never sees the first's pictures, and must still know them.
    third = keras_resnet.train(
        write(tmp_path / "more", range(900, 1000)), second, tmp_path / "third", epochs=1
    )
    assert evaluate(third, photos).images == len(sides(base)["test"])
    parts = train_val_test(keras_resnet.open_dataset(grown), Classifier(base).card, 0.1, 3).dataset.splits
    assert sides(base)["train"].isdisjoint([*parts["val"].names, *parts["test"].names])


def test_a_rearranged_folder_scores_no_trained_picture(base, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "data/test")
    write(tmp_path / "data/train", range(800, 900))
    exported = keras_resnet.export.to_onnx(base, tmp_path / "m.onnx").path
    for model in (base, base.load_model(), exported):
        result, counts = (
            evaluate(model, tmp_path / "data"),
            {side: len(names) for side, names in sides(base).items()},
        )
        assert (result.images, result.top1) == (counts["test"], base.record["result"]["top1"])
        assert result.left_out == {"trained": counts["train"], "chose": counts["val"]}
    everything = evaluate(exported, photos, split="all")
    assert (everything.images, everything.scored["trained"]) == (sum(counts.values()), counts["train"])


def test_one_remembered_picture_does_not_take_over(base, photos, fresh, tmp_path):
    folder, old = shutil.copytree(fresh, tmp_path / "fresh"), min(sides(base)["test"])
    shutil.copy(photos / old, folder / old)
    assert evaluate(base, folder).images == len(list(folder.glob("*/*")))


def test_pictures_that_were_saved_again_keep_their_side(shared, tmp_path):
    flowers = keras_resnet.open_dataset(shared / "data/flowers").train.sample(200, seed=0)
    found = prepare_data(
        keras_resnet.open_dataset((flowers.take(range(150)).sources, flowers.labels[:150])), 0, 0
    )
    card = keras_resnet.Card(
        found.dataset.classes, keras_resnet.ResizeRule(), lineage=found.lineage(Lineage())
    )
    for row, source in enumerate(flowers.sources):
        with Image.open(source) as picture:
            picture.resize((picture.width * 3 // 4, picture.height * 3 // 4)).save(
                tmp_path / f"{row}.jpg", quality=75
            )
    copies = keras_resnet.open_dataset(([tmp_path / f"{row}.jpg" for row in range(200)], flowers.labels))
    later = prepare_data(copies, 0, 9, card)
    assert later.trained_before.sum() == len(found.dataset.train)
    assert set(found.dataset.held_out.names) < set(later.dataset.held_out.names)


@pytest.mark.parametrize("recipe", ["finetune", "probe"])
@pytest.mark.parametrize(("rows", "classes"), [(range(800, 830), range(5)), (range(800, 1000), (1, 3))])
def test_more_pictures_do_no_harm(recipe, rows, classes, base, fresh, tmp_path):
    run = keras_resnet.train(write(tmp_path / "few", rows, classes), base, tmp_path / "run", recipe=recipe)
    assert (run.labels, run.record["settings"]["recipe"]["flip"]) == (list("01234"), False)
    assert evaluate(run, fresh).top1 >= evaluate(base, fresh).top1 - 0.015 > 0.85


def test_a_new_class_joins_the_old_ones_by_name(base, fresh, tmp_path):
    data = write(tmp_path / "six", range(1000), range(6))
    (data / "5").rename(data / "+five")  # which sorts first
    run = keras_resnet.train(data, base, tmp_path / "run")
    assert run.labels == [*"01234", "+five"] and run.record["result"]["top1"] > 0.9
    shutil.rmtree(data / "0")
    with pytest.raises(InputError, match=r"adds '\+five' and lacks '0'"):
        keras_resnet.train(data, base, tmp_path / "other")


def test_a_replaced_base_is_another_run(base, photos, tmp_path):
    copy = shutil.copytree(base.path, tmp_path / "base")
    first = keras_resnet.train(photos, copy, tmp_path / "run", epochs=1)
    shutil.copy(first.path / "model.keras", copy)
    with pytest.raises(InputError, match="the model that it starts from has changed"):
        keras_resnet.train(photos, copy, tmp_path / "run", epochs=1)


def test_two_pictures_a_class_give_no_score(cli, tmp_path):
    options = ["--model", "resnet20", "--epochs", 1, "--set", "blocks=1,1,1", "--out", tmp_path / "run"]
    done = cli("train", write(tmp_path / "few", range(20), (0, 1)), *options)
    assert "2 classes: '0', '1'" in done.stderr
    assert "untested" in done.stdout and "%" not in done.stdout
    with pytest.raises(InputError, match="trained on all 4 pictures"):
        evaluate(tmp_path / "run", tmp_path / "few")


@given(st.integers(1, 3000), st.integers(0, 99))
def test_a_lineage_forgets_no_picture_and_claims_no_stranger(count, seed):
    keys = np.random.default_rng(seed).integers(0, 2**64, (3, count), np.uint64)
    lineage = Lineage.from_dict(Lineage((Generation.of({"train": keys[0], "test": keys[1]}),)).to_dict())
    assert [set(sides_of(lineage.files, own[:, None])) for own in keys] == [{"train"}, {"test"}, {""}]


def test_a_lineage_stays_small():
    keys = np.random.default_rng(0).integers(0, 2**64, (2, 200_000), np.uint64)
    generation = Generation.of({"train": keys[0]})
    assert len(generation.bits) <= 1.25 * keys.shape[1]
    assert generation.holds(keys[0], "train").all() and generation.holds(keys[1], "train").mean() < 0.01


@pytest.mark.parametrize(
    ("history", "side"),
    [("val test", "test"), ("test val", "val"), ("train test", "train"), ("val train", "train")],
)
def test_a_trained_picture_stays_so_and_otherwise_the_last_run_decides(history, side):
    keys = np.array([7], np.uint64)
    assert sides_of(tuple(Generation.of({one: keys}) for one in history.split()), keys[:, None]) == side
