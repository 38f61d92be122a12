"""Write each file as a draft, check it, and put all in place only when every one has passed."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_resnet.card import LABELS_FILE, labels_text
from keras_resnet.errors import InputError
from keras_resnet.export.graph.nodes import Graph
from keras_resnet.export.int8.pictures import Pictures, choose_pictures
from keras_resnet.export.int8.recover import Quantiser
from keras_resnet.export.options import Options, Target
from keras_resnet.export.placing import EarlierExport, place, remove
from keras_resnet.export.platforms import Platform
from keras_resnet.export.platforms.delivery import Checked
from keras_resnet.export.report import REPORT_FILE, ExportedFile, ExportError, Report
from keras_resnet.export.runs import MeasuredFile, measured_file
from keras_resnet.export.traced import NAME_THE_RANGE, TracedModel, trace_model
from keras_resnet.export.verify import Verifier, gives_the_same
from keras_resnet.files import write_json, write_text
from keras_resnet.progress import libraries_silenced, say


@contextmanager
def _without_tf32() -> Iterator[None]:
    """From Ampere on, a GPU rounds float32 to 10 bits, and would hold the files to a wrong answer."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


@_without_tf32()
def run(
    model: Any,
    targets: Sequence[Target],
    data: Any,
    options: Options,
    folder: Path | None = None,
    platform: Platform | None = None,
) -> Report:
    """With a `folder`, the labels and the report are written there too."""
    traced = trace_model(model, options, fixed_size=data is not None)
    if platform and not traced.card:
        raise InputError(
            f"a platform needs a model that gives one vector for a picture of a known range; {NAME_THE_RANGE}"
        )
    labels = labels_text(traced.card.labels) if traced.card else ""
    earlier = EarlierExport(folder) if folder else None
    if earlier:
        earlier.check_labels(labels)
        if any(gives_the_same(traced, file) for file in earlier.unsigned_files()[:1]):
            earlier.report["model_digest"] = traced.digest
    measured = None if data is None else measured_file(model)
    pictures = None if data is None else _pictures_for(traced, data, options, on_val=bool(measured))
    job = _Job(traced, pictures, options, measured)
    # Drafts are made elsewhere, so that a kill leaves nothing half-written beside the user's files.
    with tempfile.TemporaryDirectory(prefix="keras-resnet-export-") as scratch:
        drafts, files = {}, []
        for target in targets:
            if folder:
                say(f"Writing and checking {target.path.name}")
            draft = drafts[target.path] = Path(scratch, f"{target.precision}.{target.format.name}")
            files.append(job.make(target, draft))
        shape, metric = (
            traced.graph.input_shape(None)[1:],
            traced.meaning.task.metric if traced.meaning else None,
        )
        report = Report(traced.name, shape, tuple(traced.graph.outputs), tuple(files), metric, traced.digest)
        extras: dict[str, bytes] = {}
        if folder and earlier and platform:
            report, extras = _delivered(platform, report, drafts[targets[0].path], traced, pictures)
            earlier.check_extras(extras)
            for number, (name, content) in enumerate(extras.items()):
                (draft := drafts.setdefault(folder / name, Path(scratch, f"extra{number}"))).write_bytes(
                    content
                )
        if folder and earlier:
            if labels:
                drafts[folder / LABELS_FILE] = Path(scratch, LABELS_FILE)
                write_text(drafts[folder / LABELS_FILE], labels)
            drafts[folder / REPORT_FILE] = Path(scratch, REPORT_FILE)
            write_json(drafts[folder / REPORT_FILE], earlier.merged(report.to_dict(), labels, extras))
        outdated = earlier.outdated(traced.digest, drafts) if earlier else []
        place(drafts)
        remove(outdated)
    return report


def _delivered(
    platform: Platform, report: Report, draft: Path, traced: TracedModel, pictures: Pictures | None
) -> tuple[Report, dict[str, bytes]]:
    assert traced.card
    say(f"Preparing it for {platform.name}")
    name = report.files[0].path.name
    delivery = platform.deliver(Checked(draft, name, traced.card, pictures.check if pictures else None))
    said = {"name": platform.name, "checked": delivery.checked, **delivery.figures}
    return replace(report, platform=said, usage=delivery.usage), delivery.files


def _pictures_for(traced: TracedModel, data: Any, options: Options, on_val: bool) -> Pictures:
    if not traced.meaning:
        raise InputError(
            f"int8 is checked on one vector for each picture, which {traced.name} does not give; "
            "add a head, or --embedding"
        )
    if traced.card is None:
        raise InputError(f"int8 needs the input range that {traced.name} expects; {NAME_THE_RANGE}")
    if (channels := traced.graph.input_shape(None)[-1]) != 3:
        raise InputError(
            f"int8 calibrates on RGB pictures, and {traced.name} takes {channels} channels; use float16"
        )
    return choose_pictures(data, traced.card, options, on_val)


class _Job:
    def __init__(
        self, traced: TracedModel, pictures: Pictures | None, options: Options, measured: MeasuredFile | None
    ) -> None:
        self.traced, self.pictures, self.options, self.measured = traced, pictures, options, measured
        self.verifier = Verifier(traced, pictures, options)

    @cached_property
    def quantiser(self) -> Quantiser:
        pictures, meaning = self.pictures, self.traced.meaning
        assert pictures and meaning
        say(f"Calibrating on {len(pictures.calibration)} pictures; checking on {len(pictures.check)}")
        return Quantiser(self.traced.graph, pictures.calibration, meaning, self.options.symmetric)

    def make(self, target: Target, draft: Path) -> ExportedFile:
        if target.precision == "int8":
            return self._as_measured(target, draft) or self._make_int8(target, draft)
        file, fault = self._try(self.traced.graph, target, draft)
        if fault:
            advice = "use float32" if target.precision == "float16" else "try another format"
            raise ExportError(f"{target.path.name} was not written: {fault}; {advice}")
        return file

    def _as_measured(self, target: Target, draft: Path) -> ExportedFile | None:
        """Checked like any other, as the pictures or the machine may be new."""
        if not (measured := self.measured):
            return None
        name, fault = target.path.name, None
        if measured.serves(target, self.options):
            shutil.copyfile(measured.path, draft)
            with suppress(ExportError):
                file, fault = self._checked(target, draft)
                if not fault and target.format.reader(draft, 1).card == self.traced.card:
                    say(f"{name} is the file that `compress` measured.")
                    return replace(file, **measured.making)
        reason = f"fails here: {fault}" if fault else "is not of this format, options or model"
        say(f"{name} is made anew, so its speed may differ. The file that `compress` measured {reason}.")
        return None

    def _make_int8(self, target: Target, draft: Path) -> ExportedFile:
        assert self.pictures
        fault = None
        integer_only, quantiser = self.options.integer_only, self.quantiser
        float_scores = not target.format.rounds_softmax
        for attempt in quantiser.integer_attempts() if integer_only else quantiser.attempts(float_scores):
            if fault:
                say(f"{target.path.name} is not accurate enough yet ({fault}); trying {attempt.method}")
            file, fault = self._try(attempt.graph, target, draft)
            if not fault:
                count = len(self.pictures.calibration)
                return replace(
                    file,
                    calibration_pictures=count,
                    method=attempt.method,
                    float_tensors=attempt.float_tensors,
                )
        raise ExportError(
            f"{target.path.name} was not written: even with {attempt.method}, {fault}; "
            "give more pictures like those it will see, or "
            + ("lower --min-accuracy-kept" if integer_only else "use float16")
        )

    def _try(self, graph: Graph, target: Target, draft: Path) -> tuple[ExportedFile, str | None]:
        format = target.format
        graph = graph.at_size(self.traced.size) if format.fixed_size else graph
        with libraries_silenced():
            format.writer.write(graph, draft, self.traced.card, self.options, target.precision == "float16")
        return self._checked(target, draft)

    def _checked(self, target: Target, draft: Path) -> tuple[ExportedFile, str | None]:
        with libraries_silenced():
            file, fault = self.verifier.check(target, draft)
        size = sum(file.stat().st_size for file in (draft, *draft.glob("**/*")) if file.is_file())
        counts = dict(Counter(target.format.writer.operators(draft)).most_common())
        return replace(file, bytes=size, operators=counts), fault
