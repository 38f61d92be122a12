"""Write each file as a draft, check it, and put all in place only when every one has passed."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from keras_resnet.card import LABELS_FILE, labels_text
from keras_resnet.errors import InputError
from keras_resnet.export.chatter import silenced
from keras_resnet.export.graph import Graph
from keras_resnet.export.onnx import write_onnx
from keras_resnet.export.options import Options, Target
from keras_resnet.export.pictures import Pictures, choose_pictures
from keras_resnet.export.placing import place
from keras_resnet.export.recover import Quantiser
from keras_resnet.export.report import REPORT_FILE, ExportedFile, ExportError, Report
from keras_resnet.export.savedmodel import write_savedmodel
from keras_resnet.export.source import NAME_THE_RANGE, Source, open_source
from keras_resnet.export.tflite import write_tflite
from keras_resnet.export.verify import Verifier, operators
from keras_resnet.files import write_json, write_text
from keras_resnet.progress import say


def run(
    model: Any, targets: Sequence[Target], data: Any, options: Options, folder: Path | None = None
) -> Report:
    """With a `folder`, the labels and the report are written there too."""
    source = open_source(model, options)
    pictures = None if data is None else _pictures_for(source, data, options)
    job = _Job(source, pictures, options)
    # Drafts are made elsewhere, so that a kill leaves nothing half-written beside the user's files.
    with tempfile.TemporaryDirectory(prefix="keras-resnet-export-") as scratch:
        drafts, files = {}, []
        for target in targets:
            if folder:
                say(f"Writing and checking {target.path.name}")
            draft = drafts[target.path] = Path(scratch, f"{target.precision}.{target.format}")
            files.append(job.make(target, draft))
        report = Report(
            source.name, source.graph.input_shape(None)[1:], tuple(source.graph.outputs), tuple(files)
        )
        if folder:
            if source.card:
                drafts[folder / LABELS_FILE] = Path(scratch, LABELS_FILE)
                write_text(drafts[folder / LABELS_FILE], labels_text(source.card))
            drafts[folder / REPORT_FILE] = Path(scratch, REPORT_FILE)
            write_json(drafts[folder / REPORT_FILE], report.to_dict())
        place(drafts)
    return report


def _pictures_for(source: Source, data: Any, options: Options) -> Pictures:
    if not source.is_classifier:
        raise InputError(
            f"int8 is checked by its labels, and {source.name} gives none; export it with a head"
        )
    if source.card is None:
        raise InputError(f"int8 needs the input range that {source.name} expects; {NAME_THE_RANGE}")
    if (channels := source.graph.input_shape(None)[-1]) != 3:
        raise InputError(
            f"int8 calibrates on RGB pictures, and {source.name} takes {channels} channels; use float16"
        )
    return choose_pictures(data, source.card, options)


class _Job:
    def __init__(self, source: Source, pictures: Pictures | None, options: Options) -> None:
        self.source, self.pictures, self.options = source, pictures, options
        if pictures:
            say(f"Calibrating on {len(pictures.calibration)} pictures; checking on {len(pictures.check)}")
            self.quantiser = Quantiser(source.graph, pictures.calibration)
        self.verifier = Verifier(source, pictures, options)

    def make(self, target: Target, draft: Path) -> ExportedFile:
        if target.precision == "int8":
            return self._make_int8(target, draft)
        file, fault = self._try(self.source.graph, target, draft)
        if fault:
            advice = "use float32" if target.precision == "float16" else "try another format"
            raise ExportError(f"{target.path.name} was not written: {fault}; {advice}")
        return file

    def _make_int8(self, target: Target, draft: Path) -> ExportedFile:
        assert self.pictures
        fault = None
        # An ONNX file takes and gives floats anyway; TFLite's must run where there are none.
        for attempt in self.quantiser.attempts(float_scores=target.format == "onnx"):
            if fault:
                say(f"{target.path.name} is not accurate enough yet ({fault}); trying {attempt.method}")
            file, fault = self._try(attempt.graph, target, draft)
            if not fault:
                count = len(self.pictures.calibration)
                return replace(
                    file, calibration_pictures=count, method=attempt.method, float_tensors=attempt.wide
                )
        raise ExportError(
            f"{target.path.name} was not written: even with {attempt.method}, {fault}; "
            "give more pictures like those it will see, or use float16"
        )

    def _try(self, graph: Graph, target: Target, draft: Path) -> tuple[ExportedFile, str | None]:
        with silenced():
            _write(graph, self.source, target, draft, self.options)
            check, fault = self.verifier.check(target, draft)
        size = sum(file.stat().st_size for file in (draft, *draft.glob("**/*")) if file.is_file())
        counts = operators(target.format, draft)
        return ExportedFile(**asdict(check), **asdict(target), bytes=size, operators=counts), fault


def _write(graph: Graph, source: Source, target: Target, draft: Path, options: Options) -> None:
    card, batch, float16 = source.card, options.batch_for(target.format), target.precision == "float16"
    if target.format == "onnx":
        write_onnx(graph, draft, card, batch=batch, opset=options.opset, float16=float16)
    elif target.format == "tflite":
        write_tflite(graph.at_size(source.size), draft, card, batch=batch, float16=float16)
    else:
        write_savedmodel(graph, draft, card, batch=batch)
