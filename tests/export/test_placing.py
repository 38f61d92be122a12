"""Export replaces only what it wrote, and leaves a folder that describes one model."""

import json
import shutil

import pytest

from keras_resnet import InputError, export


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name",
    ["labels.txt", "report.json", "model.onnx", "savedmodel/saved_model.pb", "savedmodel/assets/logo.png"],
)
def test_a_users_file_is_never_replaced(name, trained, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text('{"files": "mine"}')
    with pytest.raises(InputError, match="would be lost"):
        export.to_folder(trained, tmp_path)
    assert names(tmp_path) == {name} and (tmp_path / name).read_text() == '{"files": "mine"}'


def test_labels_that_the_user_edited_are_theirs(trained, exported, tmp_path):
    folder = shutil.copytree(exported[0], tmp_path / "dist")
    (folder / "labels.txt").write_text("null\neins\nzwei\ndrei\nvier\n")
    with pytest.raises(InputError, match=r"labels\.txt is not from an earlier export"):
        export.to_folder(trained, folder)


def test_another_model_takes_the_folder_over_and_keeps_what_the_user_added(tiny, exported, tmp_path):
    folder = shutil.copytree(exported[0], tmp_path / "dist")
    added = {"notes.txt", "savedmodel/assets.extra/tf_serving_warmup_requests"}
    for name in added:
        (folder / name).write_text("mine")
    export.to_savedmodel(tiny(), folder / "savedmodel")
    assert added < names(folder)
    export.to_folder(tiny(include_top=False, classes=None), folder, formats=["onnx"])
    assert names(folder) == {"model.onnx", "report.json", *added}
    export.to_folder(tiny(), folder, formats=["savedmodel"])
    assert all((folder / name).read_text() == "mine" for name in added)


def test_formats_of_one_model_add_up(model_file, tmp_path):
    for format in ("onnx", "tflite"):
        export.to_folder(model_file, tmp_path, formats=[format])
    assert names(tmp_path) == {"model.onnx", "model.tflite", "labels.txt", "report.json"}
    assert set(json.loads((tmp_path / "report.json").read_text())["files"]) == {"model.onnx", "model.tflite"}
