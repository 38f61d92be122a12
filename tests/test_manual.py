"""The manual's Python, its commands and the notebook run as written, one page after another in one folder."""

import json
import re
import shlex
import shutil

import pytest

from keras_resnet import RECIPES, Run, train
from keras_resnet.cli import main
from keras_resnet.compression import candidates
from keras_resnet.compression.int8_files import Int8Files
from keras_resnet.compression.teaching import Distiller

# The later pages use the runs and files that the README makes.
PAGES = ["README.md", *(f"docs/{name}.md" for name in ("compression", "export", "inference", "training"))]
PAGES += [f"docs/guides/{name}.md" for name in ("photos", "spreadsheet", "device", "faster", "backbone")]
PAGES += [f"docs/{name}.md" for name in ("data", "models", "weights", "migrating", "confidence", "deploying")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [tuple(shlex.split(line, comments=True)[1:]) for line in lines if line.startswith("keras-resnet ")]


@pytest.fixture(scope="module")
def desk(project, tmp_path_factory, make_photos, measure_by_size):
    """A folder with the pictures that the manual names, in which its training and compression are done."""
    folder = tmp_path_factory.mktemp("desk")
    counts = {f"{split}/{name}": n for split, n in (("train", 12), ("val", 10)) for name in ("cat", "dog")}
    make_photos(folder / "photos", counts)
    make_photos(folder, {"holiday": 2})
    shutil.copy(folder / "photos/val/cat/0.png", folder / "cat.jpg")
    files = [path.relative_to(folder) for path in sorted(folder.glob("photos/*/*/*"))]
    tags = (f"{file},{file.parent.name}{';indoors' * (n % 2)}\n" for n, file in enumerate(files))
    (folder / "tags.csv").write_text("file,tags\n" + "".join(tags))
    pets = (f"{file},{3 + 8 * (file.parent.name == 'dog')},{n}.5\n" for n, file in enumerate(files))
    (folder / "pets.csv").write_text("file,age,price\n" + "".join(pets))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setitem(RECIPES, "finetune", RECIPES["finetune"].override(epochs=2, min_epoch_steps=4))
        train("tags.csv", out="runs/tags")
        # Brief runs, and a search that no clock decides. The commands later find them finished.
        patch.setattr(Int8Files, "measure", measure_by_size)
        patch.setattr(candidates, "CANDIDATES", 1)
        patch.setattr(Distiller, "steps", 20)
        for page in PAGES[:2]:
            exec(blocks(project / page, "python")[0], {})
        yield folder


@pytest.fixture(scope="module")
def done():
    return set()


@pytest.fixture
def here(monkeypatch, capsys):
    """Run a command in this process, which has already paid for starting Keras."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["keras-resnet", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        assert not ended.value.code
        return capsys.readouterr().out

    return run


def test_no_page_with_code_is_left_out(project):
    pages = (project / "README.md", *project.glob("docs/**/*.md"))
    coded = {page for page in pages if blocks(page, "python") or commands(page)}
    assert coded == {project / page for page in (*PAGES, "docs/paper.md")}


@pytest.mark.parametrize("page", PAGES)
def test_the_page_runs(page, project, desk, cli, here, done, capsys):
    for block in blocks(project / page, "python"):
        exec(block, {})
    assert page != "docs/inference.md" or "orange" in capsys.readouterr().out
    for command in commands(project / page):
        if command not in done:
            said = cli(*command).stdout if page == "README.md" else here(*command)
            assert command[0] != "predict" or "cat.jpg" in said
            done.add(command)


def test_the_fashion_command_runs_for_one_epoch_of_other_pictures(project, desk, here):
    ((verb, _, *options),) = commands(project / "docs/paper.md")
    here(verb, "photos", *options, "--epochs", 1)
    assert Run(desk / "runs/fashion").record["settings"]["network"]["widths"] == [32, 64, 128]


def test_the_notebook_ends_in_a_checked_phone_file(project, desk, monkeypatch):
    shown = []
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: shown.append("a figure"))
    cells, names = json.loads((project / "examples/photos_to_phone.ipynb").read_bytes())["cells"], {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert len(shown) == 4
    assert names["file"].accuracy == 1
    assert names["file"].bytes < Run(desk / "runs/photos").load_model().count_params() / 3
