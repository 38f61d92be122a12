"""A folder for any static host: the page, its runtime and the model."""

import base64
import hashlib
import json
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from keras_resnet.export.platforms.delivery import Checked, Delivery, runner_files
from keras_resnet.progress import say

SCRIPTS = ("answers", "camera", "card", "classifier", "decode", "files", "page", "resize", "runtime")
SETTINGS = "settings.json"
FETCHING_SECONDS = 300
USAGE = """Copy this folder to any static host. To try it here, run this in the folder and open http://127.0.0.1:8000:

python -m http.server --bind 127.0.0.1"""


def deliver(file: Checked) -> Delivery:
    files = runner_files("web/index.html", f"web/{SETTINGS}", *(f"web/{name}.js" for name in SCRIPTS))
    settings = json.loads(files[SETTINGS])
    runtime = _fetched(settings)
    settings |= {
        "model": file.name,
        "runtime": "./" if runtime else f"https://cdn.jsdelivr.net/npm/{settings['package']}/dist/",
    }
    files |= runtime | {SETTINGS: json.dumps(settings, indent=2).encode()}
    source = (
        "is in the folder"
        if runtime
        else "comes from jsDelivr, pinned by its hash, as npm could not fetch it here"
    )
    return Delivery(f"It was run in ONNX Runtime on this machine. The page's runtime {source}.", USAGE, files)


def _fetched(settings: dict[str, Any]) -> dict[str, bytes]:
    """The runtime's files, which are under the MIT licence; none if they cannot be had as pinned."""
    if not (npm := shutil.which("npm")):
        return {}
    say(f"Fetching {settings['package']} with npm, to put beside the page")
    with (
        tempfile.TemporaryDirectory() as scratch,
        suppress(subprocess.SubprocessError, tarfile.TarError, KeyError),
    ):
        command = [
            npm,
            "pack",
            settings["package"],
            "--prefer-offline",
            "--fetch-retries=0",
            "--ignore-scripts",
        ]
        subprocess.run(command, cwd=scratch, capture_output=True, check=True, timeout=FETCHING_SECONDS)
        with tarfile.open(next(Path(scratch).iterdir())) as archive:
            members = {name: archive.extractfile(f"package/dist/{name}") for name in settings["integrity"]}
            files = {name: member.read() for name, member in members.items() if member}
        if {name: _integrity(content) for name, content in files.items()} == settings["integrity"]:
            return files
    return {}


def _integrity(content: bytes) -> str:
    return f"sha384-{base64.b64encode(hashlib.sha384(content).digest()).decode()}"
