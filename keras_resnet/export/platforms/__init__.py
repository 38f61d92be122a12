"""One record for each kind of device."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from keras_resnet.export.formats import ONNX, TFLITE, Format
from keras_resnet.export.platforms import ethos_u, microcontroller, phones, tensorrt, web
from keras_resnet.export.platforms.delivery import Checked, Delivery, runner_files


@dataclass(frozen=True)
class Platform:
    name: str
    format: Format
    deliver: Callable[[Checked], Delivery]  # checks the file with the device's tools, and adds what it needs
    options: Mapping[str, Any] = field(default_factory=dict)  # of the export, unless the user sets them
    extras: tuple[str, ...] = ()  # of this distribution, that its tools come in


def _for_linux(file: Checked) -> Delivery:
    usage = f"""Copy this folder to the device, which needs a 64-bit system, and there:

python3 -m venv venv
venv/bin/pip install ai-edge-litert numpy pillow
venv/bin/python run_litert.py {file.name} photo.jpg"""
    return Delivery(
        "It was run in LiteRT on this machine.", usage, runner_files("run_litert.py", "common.py")
    )


_ARM = Platform("arm-linux", TFLITE, _for_linux)
_TENSORRT = Platform("tensorrt", ONNX, tensorrt.deliver, {"symmetric": True, "batch": 1})
PLATFORMS = {
    platform.name: platform
    for platform in (
        replace(_ARM, name="raspberry-pi"),
        _ARM,
        Platform("android", TFLITE, phones.for_android),
        Platform("ios", TFLITE, phones.for_ios),
        Platform(
            "microcontroller", TFLITE, microcontroller.deliver, {"integer_only": True}, ("microcontroller",)
        ),
        Platform("ethos-u", TFLITE, ethos_u.deliver, {"integer_only": True}, ("ethos-u",)),
        _TENSORRT,
        replace(_TENSORRT, name="jetson"),
        Platform("web", ONNX, web.deliver),
    )
}
