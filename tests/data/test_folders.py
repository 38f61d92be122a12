import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from keras_resnet import Card, InputError, ResizeRule, from_arrays, open_dataset
from keras_resnet.data.decoding import decode
from keras_resnet.data.preparation import prepare_data
from keras_resnet.data.splits import stratified
from keras_resnet.lineage import Lineage


def labelled(dataset, split):
    return sorted(dataset.classes[label] for label in dataset.splits[split].labels)


def test_clutter_is_passed_over_and_nested_folders_and_links_are_followed(tmp_path, make_photos):
    counts = {"cat": 1, "cat/2023/june": 1, "犬": 1, "__MACOSX/cat": 1, ".ipynb_checkpoints": 1, "notes": 0}
    root = make_photos(tmp_path / "photos", counts)
    elsewhere = make_photos(tmp_path / "elsewhere", {"birds": 2})
    for name in ("._0.png", "Thumbs.db", "readme.txt", "LICENSE", ".DS_Store"):
        (root / "cat" / name).write_text("not a picture")
    shutil.copy(root / "犬/0.png", root / "犬/no suffix")
    (root / "bird").symlink_to(elsewhere / "birds")
    (root / "cat/back up").symlink_to(root)
    (root / "cat/2023/itself").symlink_to(root / "cat")
    assert labelled(open_dataset(root), "train") == ["bird", "bird", "cat", "cat", "犬", "犬"]


@pytest.mark.parametrize(
    ("folder", "split"),
    [("val", "val"), ("Valid", "val"), ("VALIDATION", "val"), ("Test", "test"), ("test_set", "test")],
)
def test_a_split_that_lacks_a_class_shifts_no_label(tmp_path, make_photos, folder, split):
    apart = unicodedata.normalize("NFD", "é")
    dataset = open_dataset(make_photos(tmp_path, {"Train/a": 1, "Train/é": 1, f"{folder}/{apart}": 2}))
    assert dataset.classes == ("a", "é")
    assert dataset.splits[split].labels.tolist() == [1, 1]


@pytest.mark.parametrize("classes", [("bus", "train"), ("invalid", "valid"), ("test", "train")])
def test_a_class_may_have_a_splits_name(tmp_path, make_photos, classes):
    assert open_dataset(make_photos(tmp_path, dict.fromkeys(classes, 1))).classes == classes


def test_an_unlabelled_test_folder_is_not_a_class(tmp_path, make_photos, capsys):
    dataset = open_dataset(make_photos(tmp_path, {"train/a": 1, "train/b": 1, "test": 3}))
    assert (dataset.classes, list(dataset.splits)) == (("a", "b"), ["train"])
    assert "Passing over test" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({".": 3}, "no class folders"),
        ({"train/a": 1, "train/b": 1, "unlabelled": 1}, "may be a split or a class"),
        ({"only": 3}, "only one class"),
        ({"train/a": 1, "val/a": 1, "valid/a": 1}, "two val folders"),
        ({"train/a": 1, "train/b": 1, "val/c": 1}, "no readable training picture for 'c'"),
        (
            {f"batch{n}/{name}": 1 for n in (1, 2) for name in ("cat", "dog")},
            "could be 'batch1', 'batch2', or .*'cat', 'dog'",
        ),
    ],
)
def test_folders_that_cannot_be_trained_on_say_why(tmp_path, make_photos, counts, cause):
    with pytest.raises(InputError, match=cause):
        prepare_data(open_dataset(make_photos(tmp_path, counts)), 0.1, 0)


def test_unreadable_pictures_and_copies_across_splits_are_named(tmp_path, make_photos, capsys):
    root = make_photos(tmp_path, {"train/a": 2, "train/b": 2, "val/a": 1})
    (root / "train/a/cut.png").write_bytes((root / "train/a/0.png").read_bytes()[:100])
    (root / "train/a/gone.png").symlink_to(root / "nowhere")
    shutil.copy(root / "train/a/1.png", root / "val/a/copy.png")
    found = prepare_data(open_dataset(root), 0.1, 0)
    assert list(found.unreadable) == ["train/a/cut.png", "train/a/gone.png"]
    assert labelled(found.dataset, "train") == ["a", "a", "b", "b"]
    assert found.in_two_splits == [("train/a/1.png", "val/a/copy.png")]
    said = capsys.readouterr().err
    assert "cut.png" in said and "copy.png" in said


def test_a_made_split_is_seeded_and_is_found_again_after_the_folder_changes(tmp_path, make_photos):
    root = make_photos(tmp_path / "photos", {"a": 30, "b": 10})
    found, again, other = (prepare_data(open_dataset(root), 0.1, seed) for seed in (0, 0, 1))
    assert labelled(found.dataset, "test") == labelled(found.dataset, "val") == ["a", "a", "a", "b"]
    assert found.fingerprint == again.fingerprint != other.fingerprint

    moved = make_photos(root.rename(tmp_path / "moved"), {"a/new": 20})
    for file in moved.glob("*/*.png"):
        file.rename(file.with_name(f"renamed {file.name}"))
    card = Card(("a", "b"), ResizeRule(), lineage=found.lineage(Lineage()))
    later = prepare_data(open_dataset(moved), 0.1, 5, card)
    for side, count in (("train", 48), ("val", 6), ("test", 6)):
        assert set(found.prints[side].digests) < set(later.prints[side].digests)
        assert len(later.dataset.splits[side]) == count


@pytest.mark.parametrize("wrapper", ["", "archive/", "archive/data/"])
@pytest.mark.parametrize(
    ("first", "second", "held_out"),
    [("train2017/{}", "val2017/{}", "val"), ("trn/{}", "tst/{}", "test"), ("{}/train", "{}/val", "val")],
)
def test_splits_under_other_names_are_not_classes(wrapper, first, second, held_out, tmp_path, make_photos):
    counts = {
        wrapper + part.format(name): n for part, n in ((first, 2), (second, 1)) for name in ("cat", "dog")
    }
    dataset = open_dataset(make_photos(tmp_path, counts))
    assert (labelled(dataset, "train"), labelled(dataset, held_out)) == (
        ["cat", "cat", "dog", "dog"],
        ["cat", "dog"],
    )
    assert all((tmp_path / name).is_file() for name in dataset.train.names)


def test_years_inside_classes_are_not_classes(tmp_path, make_photos):
    counts = {f"{name}/{year}": 1 for name in ("cat", "dog") for year in (2023, 2024)}
    assert open_dataset(make_photos(tmp_path, counts)).classes == ("cat", "dog")


def test_spellings_of_one_class_are_one_class_but_letters_keep_their_case(tmp_path, make_photos):
    counts = dict.fromkeys(["train/cat", "train/cat ", "val/cat", "test/Cat", "train/a", "train/A"], 1)
    dataset = open_dataset(make_photos(tmp_path, counts))
    assert (dataset.classes, labelled(dataset, "test")) == (("A", "a", "cat"), ["cat"])


def test_no_folder_vanishes_without_a_word(tmp_path, make_photos, capsys):
    root = make_photos(tmp_path, {".22": 1, "9mm": 1, "empty": 0, "targa": 0, "raw": 0, ".old": 1})
    Image.new("RGB", (8, 8), "red").save(root / "targa/a.tga")
    (root / "raw/a.dng").write_bytes(b"II*\0")
    (root / "9mm/loop").symlink_to(root / "9mm/loop")
    (root / "loop").symlink_to(root / "loop")
    dataset = open_dataset(root)
    assert labelled(dataset, "train") == [".22", "9mm", "targa"]
    assert decode(dataset.train.sources[2]).getpixel((0, 0)) == (255, 0, 0)
    said = capsys.readouterr().err
    assert all(words in said for words in ("'empty', 'raw'", "1 .dng files", "'.old'"))


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1, max_size=80), st.integers(0, 99)
)
def test_copies_stay_on_one_side_and_every_class_keeps_a_training_picture(pictures, seed):
    labels, digests = np.array([label for label, _ in pictures]), np.array([str(pair) for pair in pictures])
    marked = stratified(labels, digests, 0.3, seed)
    assert not set(digests[marked]) & set(digests[~marked])
    assert set(labels[~marked]) == set(labels)


def test_arrays_take_names_or_numbers_as_labels():
    pictures = np.zeros((3, 4, 4), np.uint8)
    assert labelled(open_dataset((pictures, ["b", "a", "b"])), "train") == ["a", "b", "b"]
    assert labelled(from_arrays({"val": (pictures, [[2], [0], [2]])}, ["x", "y", "z"]), "val") == [
        "x",
        "z",
        "z",
    ]
    for labels in (np.eye(2)[[0, 1, 0]], [0.0, 1.0, 0.0], np.float32([[0], [1], [0]])):
        assert labelled(open_dataset((pictures, labels)), "train") == ["0", "0", "1"]
    assert open_dataset((pictures, [[1, 1], [0, 1], [0, 0]])).task.name == "multilabel"
    assert open_dataset((pictures, [0.5, 2, 3e6])).train.labels.tolist() == [[0.5], [2], [3e6]]
    with pytest.raises(InputError, match="3 pictures and 2 labels"):
        open_dataset((pictures, [0, 1]))


def test_an_unreadable_files_name_cannot_steer_the_terminal(tmp_path, make_photos, capsys):
    root = make_photos(tmp_path, {"a": 2, "b": 2})
    (root / "a/\x1b[2J.png").touch()
    prepare_data(open_dataset(root), 0, 0)
    assert "a/\\x1b[2J.png" in capsys.readouterr().err


def test_split_folders_that_unzipping_doubled_are_splits(tmp_path, make_photos):
    counts = {f"seg_{split}/seg_{split}/{name}": 1 for split in ("train", "test") for name in ("cat", "dog")}
    dataset = open_dataset(make_photos(tmp_path, counts))
    assert (dataset.classes, labelled(dataset, "test")) == (("cat", "dog"), ["cat", "dog"])
