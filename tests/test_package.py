import ast
import shutil
import subprocess
import zipfile
from importlib.util import resolve_name

import keras_resnet

# A part may import only itself and those of a lower rank.
RANKS = {
    "errors": 0,
    "text": 0,
    "environment": 1,
    "lineage": 1,
    "detector": 1,
    "resize_rule": 1,
    "files": 1,
    "progress": 1,
    "tasks": 1,
    "card": 2,
    "cache": 2,
    "models": 3,
    "weights": 4,
    "data": 4,
}
RANKS |= {
    "builders": 5,
    "inference": 6,
    "reports": 7,
    "training": 8,
    "export": 8,
    "callbacks": 9,
    "compression": 9,
    "inspection": 9,
    "evaluating": 9,
}
RANKS |= {"learning": 10, "cli": 11, "__main__": 12, "__init__": 12}


def test_importing_changes_nothing(python):
    program = """
import os, sys
from PIL import Image
before = dict(os.environ), Image.MAX_IMAGE_PIXELS
import keras_resnet
assert before == (dict(os.environ), Image.MAX_IMAGE_PIXELS)
assert not sys.modules.keys() & {"keras", "tensorflow", "jax", "sklearn"}
"""
    python("-c", program)


def test_every_public_name_resolves():
    assert [name for name in keras_resnet.__all__ if not hasattr(keras_resnet, name)] == []


def test_imports_point_one_way(project):
    wrong = []
    for file in (project / "keras_resnet").rglob("*.py"):
        parts = file.relative_to(project).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_bytes())):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            start = (
                "." * node.level + (f"{node.module}." if node.module else "")
                if "level" in node._fields
                else ""
            )
            for alias in node.names:
                top, *rest = resolve_name(start + alias.name, ".".join(parts[:-1])).split(".")
                other = top == "keras_resnet" and rest and rest[0] != parts[1]
                if other and RANKS.get(rest[0], 12) >= RANKS[parts[1]]:
                    wrong.append(f"{'.'.join(parts)} imports {rest[0]}")
    assert wrong == []


def test_the_wheel_holds_the_package_and_nothing_else(project, python, tmp_path):
    tracked = subprocess.check_output(["git", "ls-files"], cwd=project, text=True).splitlines()
    for name in tracked:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(project / name, tmp_path / name)
    python("-m", "build", "--wheel", cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    runners = {name for name in tracked if name.startswith("export/") and "/package" not in name}
    assert held == {name for name in tracked if name.startswith("keras_resnet/")} | {
        name.replace("export/", "keras_resnet/runners/", 1) for name in runners
    }
