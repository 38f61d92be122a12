import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_resnet import Card, Classifier, InputError, ResizeRule, evaluate, save_model
from keras_resnet.data.fingerprints import digest
from keras_resnet.data.matching import match_classes


def test_a_subset_of_classes_is_matched_by_name_or_id(files, paint, tmp_path):
    # In the folders' order these are classes 0 and 1, and in the model's 2 and 0.
    for name, colour in {"Blue/a": "blue", "Blue/b": "navy", "Blue/c": "green", "n01/a": "red"}.items():
        paint(f"{name}.png", colour)
    result = evaluate(files / "model.onnx", tmp_path)
    assert (result.top1, result.top5, result.images, result.split) == (0.75, 1, 4, "all")


def test_the_held_out_split_is_scored_unless_another_is_asked_for(files, paint, tmp_path):
    paint("train/red/a.png", "blue")
    paint("val/red/a.png", "red")
    paint("test/red/a.png", "red")
    paint("test/green/a.png", "red")
    model = files / "model.tflite"
    results = [evaluate(model, tmp_path, split=split) for split in (None, "val", "train")]
    assert [(one.split, one.top1) for one in results] == [("test", 0.5), ("val", 1), ("train", 0)]
    with pytest.raises(InputError, match="no split called 'dev'"):
        evaluate(model, tmp_path, split="dev")


def test_version_1_pictures_that_the_model_trained_on_are_not_scored(colour_model, card, paint, tmp_path):
    paint("data/red/seen.png", "red")
    unseen = paint("data/green/unseen.png", "blue")
    save_model(colour_model(), tmp_path / "model.keras", replace(card, held_out=(digest(unseen),)))
    result = evaluate(tmp_path / "model.keras", tmp_path / "data")
    assert (result.images, result.top1, result.split) == (1, 0, "test")


def test_unreadable_pictures_are_named_and_shift_no_label(files, paint, tmp_path):
    good = paint("blue/b.png", "blue"), paint("red/a.png", "red")
    (tmp_path / "blue/a.png").write_bytes(b"")
    result = evaluate(files / "model.onnx", tmp_path, crops=10)
    assert (result.top1, result.images, result.unreadable) == (1, 2, ("blue/a.png",))
    for path in good:
        path.write_bytes(b"")
    with pytest.raises(InputError, match="none of the 3 pictures"):
        evaluate(files / "model.onnx", tmp_path)


def test_an_unknown_class_is_named(files, paint, tmp_path):
    paint("red/a.png", "red")
    paint("mauve/a.png", "red")
    with pytest.raises(InputError, match="no class named 'mauve'; its classes are 'red'"):
        evaluate(files / "model.onnx", tmp_path)


@given(st.lists(st.text(), min_size=1, max_size=8, unique=True), st.data())
def test_exact_names_always_find_their_own_class(labels, data):
    order = data.draw(st.permutations(range(len(labels))))
    assert match_classes([labels[i] for i in order], Card(tuple(labels), ResizeRule())).tolist() == order


def test_spelling_may_differ_but_never_decides_between_classes():
    card = Card(
        ("Café au lait", "crane", "crane", "a", "A"), ResizeRule(), ids=("n0", "n1", "n2", "n3", "n4")
    )
    names = [unicodedata.normalize("NFD", "café_au_lait"), "n2", "A", "a"]
    assert match_classes(names, card).tolist() == [0, 2, 4, 3]
    with pytest.raises(InputError, match="use one of 'n1', 'n2'"):
        match_classes(["crane"], card)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_imagenet_score_is_timms(name, shared):
    reference = np.load(shared / "reference/imagenet-sample-logits.npz")
    ranks = np.argsort(-reference[f"{name}.a1_in1k"], axis=1, kind="stable") == reference["labels"][:, None]
    result = evaluate(Classifier.load(name), shared / "data/imagenet-sample")
    assert result.images == len(ranks)
    assert result.top1 == pytest.approx(ranks[:, 0].mean(), abs=0.006)
    assert result.top5 == pytest.approx(ranks[:, :5].any(axis=1).mean(), abs=0.006)
