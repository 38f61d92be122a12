"""What an export measured."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from keras_resnet.errors import KerasResNetError
from keras_resnet.tasks import Metric

REPORT_FILE = "report.json"
REPORT_VERSION = 2


class ExportError(KerasResNetError):
    """A file did not give the Keras model's answers, so it was not kept."""


@dataclass(frozen=True)
class ExportedFile:
    """A file's answers beside those of the Keras model in float32."""

    path: Path
    format: str
    precision: str
    pictures: int
    latency_ms: float  # on this machine, for one picture or for the file's fixed batch
    max_difference: float  # in probability; for other outputs, as a share of their range
    agreement: (
        float | None
    )  # the task's, such as the share of pictures with the same label; None without real pictures
    accuracy: float | None  # the task's score; None without labelled pictures
    float_accuracy: float | None
    unknown_agreement: float | None = None  # the share of pictures with the same verdict
    bytes: int = 0
    operators: dict[str, int] = field(default_factory=dict)
    calibration_pictures: int | None = None
    method: str | None = None  # how an int8 file was made
    float_tensors: tuple[str, ...] = ()  # those too sensitive for int8


@dataclass(frozen=True)
class Report:
    model: str
    input_shape: tuple[int | None, ...]
    outputs: tuple[str, ...]
    files: tuple[ExportedFile, ...]
    metric: Metric | None = None  # that of the files' `accuracy`
    model_digest: str = ""
    platform: dict[str, Any] | None = None  # its `name`, how the file was `checked` for it, and any figures
    usage: str = ""  # the lines that use the file there

    def to_dict(self) -> dict[str, Any]:
        files = {
            file.path.name: {k: v for k, v in asdict(file).items() if k != "path"} for file in self.files
        }
        return {
            "format_version": REPORT_VERSION,
            **asdict(self),
            "metric": self.metric and self.metric.key,
            "files": files,
        }
