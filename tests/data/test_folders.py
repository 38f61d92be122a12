import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_resnet import Card, InputError, ResizeRule, from_arrays, open_dataset
from keras_resnet.data.preparation import prepare_data
from keras_resnet.data.splits import digest, stratified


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
        ({"train/a": 1, "train/b": 1, "val/B": 1}, "no readable training picture for 'B'"),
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
    assert found.held_out == again.held_out != other.held_out

    moved = make_photos(root.rename(tmp_path / "moved"), {"a/new": 5})
    for file in moved.glob("*/*.png"):
        file.rename(file.with_name(f"renamed {file.name}"))
    card = Card(("a", "b"), ResizeRule(), held_out=found.held_out)
    assert sorted(map(digest, open_dataset(moved, card).held_out.sources)) == list(found.held_out)
    assert open_dataset(make_photos(tmp_path / "others", {"a/more": 2}), card).held_out is None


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
    with pytest.raises(InputError, match="3 pictures and 6 labels"):
        open_dataset((pictures, np.eye(2)[[0, 1, 0]]))


def test_an_unreadable_files_name_cannot_steer_the_terminal(tmp_path, make_photos, capsys):
    root = make_photos(tmp_path, {"a": 2, "b": 2})
    (root / "a/\x1b[2J.png").touch()
    prepare_data(open_dataset(root), 0, 0)
    assert "a/\\x1b[2J.png" in capsys.readouterr().err
