"""TensorFlow Lite for Microcontrollers: the model as C++ source, run in that very interpreter."""

import re
from bisect import bisect
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from keras_resnet.card import Card
from keras_resnet.export.formats import TFLITE
from keras_resnet.export.platforms.delivery import Checked, Delivery
from keras_resnet.export.report import ExportError
from keras_resnet.progress import libraries_silenced
from keras_resnet.text import one_line

LARGEST_ARENA, SMALLEST_ARENA, ARENA_STEP = 2**28, 2**12, 2**9
MOST_PICTURES, MOST_PIXELS, FEWEST_PICTURES = 100, 2**20, 5  # its portable kernels are slow
USUAL_FLASH, USUAL_RAM = 2**21, 2**20
LEAST_AGREEMENT = 0.9  # its kernels round in other places than LiteRT's, which may tip a close call

USAGE = """Add model_data.h and model_data.cc to the firmware:

alignas(16) static uint8_t arena[kModelArenaBytes];
static tflite::MicroMutableOpResolver<kModelOperatorCount> resolver;
AddModelOperators(resolver);
static tflite::MicroInterpreter interpreter(tflite::GetModel(kModelData), resolver, arena, sizeof arena);
interpreter.AllocateTensors();
for (int i = 0; i < kModelHeight * kModelWidth * 3; i++) interpreter.input(0)->data.int8[i] = rgb[i] - 128;
interpreter.Invoke();
const TfLiteTensor* scores = interpreter.output(0);  // in the order of kModelLabels
float first = (scores->data.int8[0] - scores->params.zero_point) * scores->params.scale;
bool unknown = interpreter.outputs_size() > 1 && interpreter.output(1)->data.int8[0] > 0;"""


def deliver(file: Checked) -> Delivery:
    assert file.images is not None
    content, arena = bare(file.path), arena_bytes(file.path)
    count = min(max(MOST_PIXELS // int(np.prod(file.card.resize.size)), FEWEST_PICTURES), MOST_PICTURES)
    images = file.images[:count]
    ours, theirs = run(content, arena, images), TFLITE.reader(file.path, 1)(images)
    agreement = file.card.task.agreement(file.card.read(ours), file.card.read(theirs))
    if agreement < LEAST_AGREEMENT:
        raise ExportError(
            f"{file.name} was not written: TFLite Micro agrees with LiteRT by only {agreement:.1%}"
        )
    operators = sorted(set(TFLITE.writer.operators(file.path)))
    checked = (
        f"In TFLite Micro it agrees with LiteRT by {agreement:.1%} on {len(images)} pictures. It takes "
        f"{len(content) / 1024:.0f} KiB of flash, and an arena of {arena / 1024:.0f} KiB of RAM."
    )
    if len(content) > USUAL_FLASH or arena > USUAL_RAM:
        checked += " Few boards have that much; first run `compress` with --size-mb and --memory-kb."
    figures = {
        "flash_bytes": len(content),
        "arena_bytes": arena,
        "operators": operators,
        "agreement": agreement,
    }
    return Delivery(checked, USAGE, sources(content, file.card, operators, arena), figures)


def bare(path: Path) -> bytes:
    """Without the names, labels and card, which firmware has no use for."""
    from ai_edge_litert.tools import flatbuffer_utils

    model: Any = flatbuffer_utils.read_model_from_bytearray(path.read_bytes())
    flatbuffer_utils.strip_strings(model)
    for entry in model.metadata or ():
        model.buffers[entry.buffer].data = None
    model.metadata = None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def arena_bytes(path: Path) -> int:
    """The smallest in which the interpreter can lay out its tensors."""
    content = bare(path)

    def fits(size: int) -> bool:
        try:
            return bool(_interpreter(content, size))
        except ExportError:
            return False

    enough = next((2**bits for bits in range(16, LARGEST_ARENA.bit_length()) if fits(2**bits)), LARGEST_ARENA)
    _interpreter(content, enough)  # which says why, if none was enough
    sizes = range(SMALLEST_ARENA, enough + 1, ARENA_STEP)
    return sizes[bisect(sizes, False, key=fits)]


def run(content: bytes, arena: int, images: np.ndarray) -> np.ndarray:
    interpreter, rows = _interpreter(content, arena), []
    for image in images:
        interpreter.set_input((image[None].astype(np.int16) - 128).astype(np.int8), 0)
        interpreter.invoke()
        rows.append(interpreter.get_output(0)[0].astype(np.float32))
    grid = interpreter.get_output_details(0)["quantization_parameters"]
    return (np.stack(rows) - grid["zero_points"]) * grid["scales"]


def _interpreter(content: bytes, arena: int) -> Any:
    from tflite_micro.python.tflite_micro import runtime

    try:
        with libraries_silenced():
            return runtime.Interpreter.from_bytes(content, arena_size=arena)
    except RuntimeError as error:
        raise ExportError(
            f"TFLite Micro cannot run this model ({one_line(error)}); try a plain ResNet"
        ) from error


def sources(content: bytes, card: Card, operators: Iterable[str], arena: int) -> dict[str, bytes]:
    adding = [f"  resolver.Add{_camel_case(name)}();\n" for name in operators]
    (height, width), labels = card.resize.size, ", ".join(map(_literal, card.labels)) or "nullptr"
    header = f"""// Written by keras-resnet export.
#pragma once

constexpr int kModelHeight = {height}, kModelWidth = {width};
constexpr int kModelArenaBytes = {arena};
constexpr int kModelDataBytes = {len(content)};
constexpr int kModelLabelCount = {len(card.labels)};
constexpr int kModelOperatorCount = {len(adding)};
extern const unsigned char kModelData[];
extern const char* const kModelLabels[];

template <class Resolver>
void AddModelOperators(Resolver& resolver) {{
{"".join(adding)}}}
"""
    rows = "\n".join(",".join(map(str, content[at : at + 32])) + "," for at in range(0, len(content), 32))
    source = f"""// Written by keras-resnet export.
#include "model_data.h"

const char* const kModelLabels[] = {{{labels}}};
alignas(16) const unsigned char kModelData[] = {{
{rows}
}};
"""
    return {"model_data.h": header.encode(), "model_data.cc": source.encode()}


def _camel_case(operator: str) -> str:
    return re.sub(r"v2$", "V2", operator.title().replace("_", ""))


def _literal(text: str) -> str:
    """Octal escapes keep any name a plain string."""
    content = text.encode(errors="backslashreplace")
    return '"' + re.sub(rb"[^\w .,-]", lambda found: b"\\%03o" % found[0][0], content).decode() + '"'
