"""The peers' ways from a float ONNX file to int8."""

from types import SimpleNamespace

import protocol  # noqa: F401

from keras_resnet import Classifier, export
from keras_resnet.export.int8.pictures import choose_pictures


def calibration_pictures(file, data):
    """The ones that our own export takes."""
    return choose_pictures(data, Classifier(file).card, export.Options()).calibration.astype("float32")


def with_nncf(source, target, images):
    import nncf
    import openvino

    quantised = nncf.quantize(
        openvino.Core().read_model(source), nncf.Dataset(images[:, None]), subset_size=len(images)
    )
    openvino.save_model(quantised, target, compress_to_fp16=False)


def with_onnxruntime(source, target, images, tuned):
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = ({"image": image[None]} for image in images)
    settings = (
        {"activation_type": QuantType.QUInt8, "per_channel": True, "reduce_range": True} if tuned else {}
    )
    quantize_static(source, target, SimpleNamespace(get_next=lambda: next(feeds, None)), **settings)
