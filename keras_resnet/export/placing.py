"""Putting finished files where the user asked for them, and replacing only what is known to be ours."""

import json
import shutil
import tempfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from keras_resnet.card import CARD_FILE, LABELS_FILE
from keras_resnet.errors import InputError
from keras_resnet.export.formats import FORMATS
from keras_resnet.export.options import Target
from keras_resnet.export.report import REPORT_FILE
from keras_resnet.files import atomic
from keras_resnet.progress import say

_MODEL_NAMES = [format.file_name(precision) for format in FORMATS.values() for precision in format.precisions]
_SAVEDMODEL_FILES = ("saved_model.pb", "fingerprint.pb", "variables/variables.*", f"assets.extra/{CARD_FILE}")
_MARKS = (b"keras_resnet", b"keras-resnet", b"__inference_network_")  # the card, and our graphs' names


def check_places(targets: Sequence[Target], folder: Path | None) -> None:
    """Refuse, before any slow work, a place that cannot be written or must not be."""
    for target in targets:
        path = target.path
        if suffix := target.format.suffix:
            if path.suffix.lower() != suffix or path.is_dir():
                raise InputError(f"{path} must be a file whose name ends in {suffix}")
        elif path.is_file() or (_others_in(path) and not _is_marked(path) and not _holds_only_extras(path)):
            raise InputError(
                f"{path} holds files that we did not write, which would be lost; choose a new folder"
            )
        elif (path / "saved_model.pb").exists() and not _is_marked(path):
            raise _not_ours(path)
        parent = path.parent
        try:
            parent = next(parent for parent in path.absolute().parents if parent.exists())
            tempfile.TemporaryFile(dir=parent).close()
        except OSError as error:
            raise InputError(f"cannot write in {parent} ({error.strerror}); choose another folder") from error
    if folder:
        earlier = EarlierExport(folder)
        for path in (folder / REPORT_FILE, *(target.path for target in targets if target.format.suffix)):
            if path.exists() and not earlier.wrote(path):
                raise _not_ours(path)


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} is not from an earlier export, and would be lost; move it, or choose another folder"
    )


class EarlierExport:
    """What we wrote in a folder before, by its report."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.report: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            report = json.loads((folder / REPORT_FILE).read_bytes())
            if isinstance(report, dict) and report.keys() >= {
                "format_version",
                "input_shape",
                "outputs",
                "files",
            }:
                self.report = report

    def wrote(self, path: Path) -> bool:
        if path.name == REPORT_FILE:
            return bool(self.report)
        if path.name == LABELS_FILE:  # a version 1 report has no checksum
            checksum = zlib.crc32(path.read_bytes())
            return bool(self.report) and self.report.get("labels_checksum", checksum) == checksum
        listed = self.report.get("files", {}).get(path.name, {}).get("bytes")
        return (path.is_file() and listed == path.stat().st_size) or _is_marked(path)

    def unsigned_files(self) -> list[Target]:
        """The float32 files of a version 1 export, whose report does not say which model they are."""
        every = [Target(one, "float32", self.folder / one.file_name("float32")) for one in FORMATS.values()]
        return [
            one for one in every if self.report and "model_digest" not in self.report and one.path.exists()
        ]

    def check_labels(self, labels: str) -> None:
        path = self.folder / LABELS_FILE
        if labels and path.exists() and path.read_bytes() != _encoded(labels) and not self.wrote(path):
            raise _not_ours(path)

    def _own_extras(self) -> dict[str, dict[str, Any]]:
        """A platform's files that are still as we wrote them, each with its `model` file."""
        found = {}
        for name, entry in self.report.get("extras", {}).items():
            path = self.folder / name
            if path.name == name and path.is_file() and zlib.crc32(path.read_bytes()) == entry["checksum"]:
                found[name] = entry
        return found

    def _lasting_extras(self, model_digest: str, replaced: Collection[str]) -> dict[str, dict[str, Any]]:
        same = self.report.get("model_digest") == model_digest
        return {
            name: one for name, one in self._own_extras().items() if same and one["model"] not in replaced
        }

    def check_extras(self, extras: Mapping[str, bytes]) -> None:
        own = self._own_extras()
        for name, content in extras.items():
            if (path := self.folder / name).exists() and name not in own and path.read_bytes() != content:
                raise _not_ours(path)

    def merged(self, report: dict[str, Any], labels: str, extras: Mapping[str, bytes]) -> dict[str, Any]:
        """`report`, with the files of the same model that stay."""
        same = self.report["files"] if self.report.get("model_digest") == report["model_digest"] else {}
        staying = {name: entry for name, entry in same.items() if (self.folder / name).exists()}
        path, checksum = self.folder / LABELS_FILE, zlib.crc32(_encoded(labels))
        # A file with the same labels that was here before us, as in a run's folder, does not become ours.
        theirs = path.exists() and not self.wrote(path)
        report["extras"] = self._lasting_extras(report["model_digest"], report["files"]) | {
            name: {"checksum": zlib.crc32(content), "model": next(iter(report["files"]))}
            for name, content in extras.items()
        }
        return report | {"files": staying | report["files"], "labels_checksum": None if theirs else checksum}

    def outdated(self, model_digest: str, replaced: Collection[Path]) -> list[Path]:
        """Our files that are not known to be of this model."""
        same = self.report["files"] if self.report.get("model_digest") == model_digest else {}
        paths = [self.folder / name for name in (*_MODEL_NAMES, LABELS_FILE) if name not in same]
        paths = [path for path in paths if path.exists() and self.wrote(path)]
        lasting = self._lasting_extras(model_digest, [path.name for path in replaced])
        paths += [self.folder / name for name in self._own_extras() if name not in lasting]
        return [path for path in paths if path not in replaced]


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _is_marked(path: Path) -> bool:
    file = path / "saved_model.pb" if path.is_dir() else path
    return file.is_file() and any(map(file.read_bytes().__contains__, _MARKS))


def _ours_in(savedmodel: Path) -> set[Path]:
    return {file for pattern in _SAVEDMODEL_FILES for file in savedmodel.glob(pattern)}


def _others_in(savedmodel: Path) -> set[Path]:
    files = {file for file in savedmodel.rglob("*") if not file.is_dir() or file.is_symlink()}
    return {file for file in files if file.name != ".DS_Store"} - _ours_in(savedmodel)


def _holds_only_extras(savedmodel: Path) -> bool:
    return all(file.parent.name == "assets.extra" for file in _others_in(savedmodel))


def place(drafts: Mapping[Path, Path]) -> None:
    """Bring every draft next to its place, then rename them in order: a full disk changes nothing."""
    with ExitStack() as stack:
        for path, draft in reversed(list(drafts.items())):
            for file in _others_in(path) if path.is_dir() else ():  # such as Serving's warm-up requests
                (copy := draft / file.relative_to(path)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, copy, follow_symlinks=False)
            # A copy, as a moved file would keep the permissions of the private folder that it was made in.
            if draft.is_dir():
                shutil.copytree(draft, stack.enter_context(atomic(path)), symlinks=True)
            else:
                shutil.copyfile(draft, stack.enter_context(atomic(path)))


def remove(outdated: Sequence[Path]) -> None:
    for path in outdated:
        for file in _ours_in(path) if path.is_dir() else [path]:
            file.unlink()
        for folder in (*sorted(path.rglob("*/"), reverse=True), path):
            with suppress(OSError):  # it holds something of the user's
                folder.rmdir()
    if outdated:
        say(
            "Removed what an earlier export of another model or platform left: "
            f"{', '.join(path.name for path in outdated)}"
        )
