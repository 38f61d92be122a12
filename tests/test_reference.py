import re

import pytest

import keras_resnet
from keras_resnet.cli import COMMANDS


@pytest.fixture(scope="module")
def reference(project):
    return (project / "docs/reference.md").read_text("utf-8")


def test_the_reference_has_every_public_name_and_no_other(reference):
    rows = re.findall(r"^\| (`.*?) \|", reference.partition("## Python")[2], re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", "".join(rows))) == keras_resnet.__all__


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_every_option_and_no_other(command, reference, cli):
    (row,) = re.findall(rf"^\| `{command}\b[^|]*\| (`--.*?) \|", reference, re.MULTILINE)
    offered = re.findall(r"^  (?:--\S+ / )?(--[\w-]+)", cli(command, "--help").stdout, re.MULTILINE)
    assert {*re.findall(r"--[\w-]+", row), "--help"} == set(offered)


def test_links_between_pages_lead_somewhere(project):
    broken = []
    for page in (project / "README.md", *project.glob("docs/**/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
            anchors = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_manual_gives_the_default_of_every_field_of_every_recipe(project):
    text = (project / "docs/training.md").read_text("utf-8")
    (_, *recipes, _), _, *rows = (
        line.replace("`", "").strip("| ").split(" | ")
        for line in re.search(r"\| Field .*?\n\n", text, re.DOTALL)[0].splitlines()[:-1]
    )
    for column, name in enumerate(recipes, 1):
        given = {
            field: value
            for row in rows
            for field, value in zip(row[0].split(", "), row[column].split(", "), strict=True)
        }
        real = {
            field: str(value).lower().replace(" ", "")
            for field, value in vars(keras_resnet.RECIPES[name]).items()
        }
        assert given | {"name": name, "model": real["model"]} == real
