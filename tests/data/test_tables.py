"""A table gives one data set however it was saved, or a message that names the cause."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_resnet import InputError, open_dataset
from keras_resnet.data.preparation import prepare_data
from keras_resnet.tasks.cells import list_separator

FILES = [f"images/{n:03}.png" for n in range(12)]
WEIGHTS = [1.5, -0.25, 1200.0, 3.0] * 3
TAGS = [["rust"], ["miner", "rust"], ["miner"], []] * 3
NAMES = ["cat", "big dog", "éland"] * 4


@pytest.fixture(scope="module")
def folder(tmp_path_factory, make_photos):
    root = make_photos(tmp_path_factory.mktemp("table"), {"images": 12})
    for n, file in enumerate(FILES):
        (root / f"images/{n}.png").rename(root / file)
    return root


def text(*columns, delimiter=",", **options):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter, **options).writerows(zip(*columns, strict=True))
    return written.getvalue()


def content(dataset):
    splits = {
        name: (list(map(Path, one.sources)), one.labels.tolist()) for name, one in dataset.splits.items()
    }
    return dataset.task.name, dataset.classes, splits


def read(folder, saved, **options):
    (folder / "labels.csv").write_text(saved, "utf-8", newline="")
    return open_dataset(folder / "labels.csv", **options)


TARGETS = {
    "names": ([["animal", *NAMES]], "single", ("big dog", "cat", "éland"), [1, 0, 2] * 4),
    "amounts": ([["kg", *WEIGHTS]], "regression", ("kg",), [[x] for x in WEIGHTS]),
}
TAGGED = "multilabel", ("miner", "rust"), [[0, 1], [1, 1], [1, 0], [0, 0]] * 3
TARGETS |= {
    f"tags with {mark!r}": ([["tags", *map(mark.join, TAGS)]], *TAGGED) for mark in (" ", ";", "|", ", ")
}
TARGETS["tags as pandas saves lists"] = ([["tags", *map(str, TAGS)]], *TAGGED)
for no, yes in (("0", "1"), ("0.0", "1.0"), ("FALSE", "True"), ("", "x")):
    TARGETS[f"tags as {yes}"] = (
        [[tag, *(yes if tag in own else no for own in TAGS)] for tag in TAGGED[1]],
        *TAGGED,
    )

PICTURES = {
    "paths": FILES,
    "bare names": [file[7:] for file in FILES],
    "no extension": [file[7:-4] for file in FILES],
    "lost zeros": list(range(12)),
    "upper case": [file.upper() for file in FILES],
    "Windows": [file.replace("/", "\\") for file in FILES],
    "another machine": [f"C:\\Users\\me\\photos\\{file[7:]}" for file in FILES],
}
SAVINGS = {
    "plain": lambda *columns: text(*columns, lineterminator="\n"),
    "tabs": lambda *columns: text(*columns, delimiter="\t"),
    "German": lambda files, *rest: text(
        files, *([str(x).replace(".", ",") for x in one] for one in rest), delimiter=";"
    ),
    "quoted, with a mark": lambda *columns: "\ufeff" + text(*columns, quoting=csv.QUOTE_ALL),
    "a title and empty rows": lambda *columns: (
        "My pictures, 2026\n\n" + text(*columns).replace("\n", "\n,\n\n", 3)
    ),
    "with ids": lambda files, *rest: text(["", *range(12)], ["Patient ID", *[7, 8, 9] * 4], *rest, files),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("targets", TARGETS)
def test_every_way_to_save_it_gives_the_same_data(targets, saving, folder):
    columns, task, classes, labels = TARGETS[targets]
    for pictures in PICTURES.values():
        found = content(read(folder, SAVINGS[saving](["Image", *pictures], *columns)))
        assert found == (task, classes, {"train": ([folder / file for file in FILES], labels)})


def test_a_dataframe_with_lists_splits_and_groups(folder):
    frame = pd.DataFrame(
        {
            "file": FILES,
            "tags": TAGS,
            "Split": ["Train"] * 8 + ["validation"] * 4,
            "GROUP": list("aabbccddeeff"),
        }
    )
    dataset = open_dataset(frame, images=folder)
    assert (dataset.classes, dataset.held_out.labels.tolist()) == (TAGGED[1], TAGGED[2][8:])
    assert content(open_dataset(frame.set_index("file"), images=folder)) == content(dataset)
    for seed in range(5):
        parts = prepare_data(
            open_dataset(frame[["file", "GROUP"]].assign(kind=list("xxyyxxyyxxyy")), images=folder), 0, seed
        )
        assert set(parts.dataset.train.groups).isdisjoint(parts.dataset.held_out.groups)


def test_whole_numbers_are_asked_about(folder):
    saved = text(["file", *FILES], ["grade", *[2, 10, 1.0] * 4])
    with pytest.raises(
        InputError, match="classes or amounts; say which with --task regression or --task single"
    ):
        read(folder, saved)
    assert read(folder, saved, task="single").classes == ("1", "2", "10")
    assert read(folder, saved, task="regression").train.labels[:3].tolist() == [[2], [10], [1]]


def test_missing_files_and_empty_targets_are_named_by_row(folder, capsys):
    dataset = read(folder, text(["file", "gone.png", *FILES], ["kg", 1, "", "NaN", *WEIGHTS[2:]]))
    assert list(dataset.train.names) == FILES[2:]
    said = capsys.readouterr().err
    assert "1 of the table's rows name no picture that is there, and are left out: row 2 (gone.png)" in said
    assert (
        "2 of the table's rows have an empty target, and are left out: row 3 (images/000.png), row 4" in said
    )


def test_a_row_for_each_tag(folder):
    saved = text(["file", *FILES, FILES[0]], ["tag", *NAMES, "éland"])
    with pytest.raises(InputError, match="rows 2 and 14 give one picture different targets"):
        read(folder, saved)
    assert read(folder, saved, task="multilabel").train.labels[0].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ([["kg", *["1,250", "2,500"] * 6]], {}, "row 2: '1,250' under 'kg' could have a decimal mark or"),
        ([["kg", *WEIGHTS[:-1], "3 kg"]], {}, "row 13: '3 kg' under 'kg' is not a plain number"),
        ([["share", *["12%", "7.5%"] * 6]], {}, "row 2: '12%'"),
        ([["kg", *WEIGHTS], ["animal", *NAMES]], {}, "choose some with --target"),
        ([["kg", *WEIGHTS]], {"target": "weight"}, "no column 'weight'"),
        ([["animal", *NAMES]], {"task": "regression"}, "regression needs numbers"),
        ([["kg", *WEIGHTS], ["split", *["train", "maybe"] * 6]], {}, "row 3: the split 'maybe'"),
        ([], {}, "no column of targets"),
    ],
)
def test_what_is_ambiguous_is_named(columns, options, cause, folder):
    with pytest.raises(InputError, match=cause):
        read(folder, text(["file", *FILES], *columns), **options)


def test_a_name_in_two_folders_is_never_guessed(make_photos, tmp_path):
    make_photos(tmp_path, {"train": 2, "test": 2, "dogs": 3})
    for name in ("train.csv", "labels.csv"):
        (tmp_path / name).write_text("id,animal\n0,cat\n1,dog\ncats/2.png,cat\n")
    assert list(open_dataset(tmp_path / "train.csv").train.names) == ["train/0.png", "train/1.png"]
    with pytest.raises(InputError, match=r"row 2: '0' could be 'dogs/0\.png', 'test/0\.png'"):
        open_dataset(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["golden retriever", "labrador retriever", "pug"], (None, False)),
        (["Smith, John", "Doe, Jane"], (None, False)),
        (["haze primary", "primary", "clear primary water", "clear water", "haze", "cloudy"], (" ", True)),
        (["tomato blight", "tomato healthy", "potato blight", "potato healthy"], (" ", False)),
    ],
)
def test_names_of_several_words_are_not_taken_for_tags(cells, expected):
    assert list_separator(cells) == expected


@given(
    st.lists(st.floats(-1e12, 1e12), min_size=11, max_size=11), st.sampled_from(["plain", "German", "tabs"])
)
def test_no_number_changes_on_the_way(folder, values, saving):
    dataset = read(folder, SAVINGS[saving](["file", *FILES], ["x", 0.5, *values]))
    np.testing.assert_array_equal(dataset.train.labels.ravel(), [0.5, *values])


@pytest.mark.parametrize(
    ("title", "ids"), [("Nr.", [n * n for n in range(12)]), ("Probe", range(1000, 1036, 3))]
)
def test_an_id_with_gaps_is_no_target(title, ids, tmp_path):
    for n in range(12):
        (tmp_path / f"p{n}.jpg").touch()
    rows = (f"{number};p{n}.jpg;{n},5\n" for n, number in enumerate(ids))
    (tmp_path / "t.csv").write_text(f"{title};Bild;Preis\n" + "".join(rows))
    assert open_dataset(tmp_path / "t.csv").classes == ("Preis",)
