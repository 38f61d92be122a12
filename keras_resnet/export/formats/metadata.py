"""Standard TFLite metadata, which MediaPipe, ML Kit and Android Studio read.

It is a second flatbuffer inside the model, laid out by TensorFlow's `metadata_schema.fbs`, and a zip of
the labels after the model's last byte.
"""

import zipfile
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_resnet.card import CARD_FILE, LABELS_FILE, Card, labels_text
from keras_resnet.detector import UNKNOWN, UNKNOWN_FROM

_UNKNOWN_FILE = "unknown.txt"
# The schema's enumerations.
_FEATURE_PROPERTIES, _IMAGE_PROPERTIES = 1, 2
_COLOUR_SPACES = {3: 1, 1: 2}  # by number of channels: RGB, grey
_NORMALISATION = 1
_AXIS_LABELS = 2


def write_with_metadata(model: Any, path: Path, card: Card | None) -> None:
    if card:
        main = model.subgraphs[0]
        channels = main.tensors[main.inputs[0]].shape[-1]
        labels = card.labels[-main.tensors[main.outputs[0]].shape[-1] :]  # one sigmoid is its second class's
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.frombuffer(
            _metadata(card, channels, [main.tensors[end].name.decode() for end in main.outputs]), np.uint8
        )
        model.metadata.append(schema.MetadataT())
        model.metadata[-1].name, model.metadata[-1].buffer = "TFLITE_METADATA", len(model.buffers) - 1
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    if card:
        with zipfile.ZipFile(path, "a") as archive:
            # Stored, not deflated: readers on a phone map the labels straight from the file.
            archive.writestr(
                zipfile.ZipInfo(LABELS_FILE), labels_text(labels).encode(errors="backslashreplace")
            )
            if len(main.outputs) > 1:
                archive.writestr(zipfile.ZipInfo(_UNKNOWN_FILE), labels_text([UNKNOWN]))
            archive.writestr(zipfile.ZipInfo(CARD_FILE), card.to_json())


def _metadata(card: Card, channels: int, names: list[str]) -> bytes:
    part = "stretched" if card.resize.stretch else "in its own shape"
    height, width = card.resize.size
    # A table is its fields in the schema's order.
    picture = (np.int8(_COLOUR_SPACES.get(channels, 0)), (np.uint32(width), np.uint32(height)))
    image = (
        "image",
        f"RGB from 0 to 255: the central {card.resize.crop:.1%} of a picture, {part}, at {width} x {height}.",
        None,
        (np.uint8(_IMAGE_PROPERTIES), picture),
        [(np.uint8(_NORMALISATION), (np.array([0.0]), np.array([1.0])))],  # mean and deviation
        (np.array([255.0]), np.array([0.0])),  # largest and smallest
    )
    outputs = (
        names[0],
        f"A number for each of the {card.task.names_title}." if card.labels else "An embedding.",
        None,
        (np.uint8(_FEATURE_PROPERTIES), ()),
        None,
        (np.array([1.0]), np.array([0.0])) if card.task.activation and not card.logits else (),
        [(LABELS_FILE, "The name of each output.", np.int8(_AXIS_LABELS))] if card.labels else None,
    )
    unknown = (
        UNKNOWN,
        f"Above {UNKNOWN_FROM}, the picture is unlike those that the model was trained on.",
        None,
        (np.uint8(_FEATURE_PROPERTIES), ()),
        None,
        (np.array([1.0]), np.array([0.0])),
        [(_UNKNOWN_FILE, "The name of this output.", np.int8(_AXIS_LABELS))],
    )
    subgraph = (None, None, [image], [outputs, unknown][: len(names)])
    description = f"The task is {card.task.name}."
    model = ("ImageClassifier", description, "1", [subgraph], None, None, None, "1.0.0")
    builder = flatbuffers.Builder()
    builder.Finish(_pack(builder, model), file_identifier=b"M001")
    return bytes(builder.Output())


def _pack(builder: flatbuffers.Builder, value: Any) -> int:
    """Write a string, an array of floats, a list of tables or a table, and return its offset."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value.astype(np.float32))
    parts = [part if part is None or isinstance(part, np.generic) else _pack(builder, part) for part in value]
    if isinstance(value, list):
        builder.StartVector(4, len(parts), 4)
        for offset in reversed(parts):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    builder.StartObject(len(parts))
    for slot, part in enumerate(parts):
        if isinstance(part, np.generic):
            getattr(builder, f"Prepend{part.dtype.name.capitalize()}Slot")(slot, int(part), 0)
        elif part is not None:
            builder.PrependUOffsetTRelativeSlot(slot, part, 0)
    return builder.EndObject()
