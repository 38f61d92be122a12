"""TensorRT, on a Jetson or any NVIDIA GPU. It does not run without one, so a file is held to its rules."""

from collections.abc import Iterator
from pathlib import Path

from keras_resnet.export.platforms.delivery import Checked, Delivery
from keras_resnet.export.report import ExportError

# Those of its ONNX parser's operators that an image classifier has.
OPERATORS = {
    *("Abs", "Add", "AveragePool", "Cast", "Clip", "Concat", "Conv", "DequantizeLinear", "Div", "Elu", "Erf"),
    *("Exp", "Expand", "Flatten", "Gather", "Gemm", "GlobalAveragePool", "GlobalMaxPool", "Greater"),
    *("HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "Less", "Log", "MatMul", "Max", "MaxPool", "Min"),
    *("Mul", "Neg", "Pad", "Pow", "QuantizeLinear", "Reciprocal", "ReduceMax", "ReduceMean", "ReduceSum"),
    *("Relu", "Reshape", "Resize", "Selu", "Shape", "Sigmoid", "Slice", "Softmax", "Softplus", "Split"),
    *("Sqrt", "Squeeze", "Sub", "Tanh", "Transpose", "Unsqueeze", "Where"),
}


def deliver(file: Checked) -> Delivery:
    if faults := sorted(set(broken_rules(file.path))):
        raise ExportError(f"{file.name} was not written, as TensorRT would refuse it: {'; '.join(faults)}")
    precision = "--fp16" if file.images is None else "--int8 --fp16"
    usage = f"""Build the engine on the device. Its input `image` is float32 RGB from 0 to 255, channels last:

trtexec --onnx={file.name} {precision} --saveEngine=model.engine"""
    return Delivery(
        "It was run in ONNX Runtime and checked against TensorRT's rules, but not run in TensorRT.", usage
    )


def broken_rules(path: Path) -> Iterator[str]:
    import onnx

    graph = onnx.load(path).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    quantised = {node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    for node in graph.node:
        if node.op_type not in OPERATORS:
            yield f"it has the operator {node.op_type}"
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            continue
        source, scale, zero = node.input[0], *map(constants.get, node.input[1:])
        if scale is None or zero is None or not (scale > 0).all():
            yield "a scale is not a positive constant"
            continue
        if zero.dtype != "int8":
            yield f"a tensor is {zero.dtype}, not int8"
        if zero.any():
            yield "a zero point is not 0"
        if node.op_type == "DequantizeLinear" and source not in quantised:
            yield "weights are stored as integers"
        if node.op_type == "QuantizeLinear" and scale.size > 1 and source not in constants:
            yield "an activation has a scale for each channel"
