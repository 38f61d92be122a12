"""Parameters and multiply-adds, counted from the plan without building anything."""

from typing import NamedTuple

from keras_resnet.models.plan import Conv, plan_stages, plan_stem
from keras_resnet.models.spec import Spec


class Cost(NamedTuple):
    parameters: int  # trainable
    multiply_adds: int  # of the convolutions and the classifier, for one picture


def cost(spec: Spec, size: int | None = None, classes: int | None = None) -> Cost:
    """The cost of a classifier on square RGB pictures, by default at the size and classes of its paper."""
    side, classes = size or spec.default_size, classes or spec.default_classes
    placed: list[tuple[Conv, int]] = []  # each convolution, and the side of its output
    normalised = 0  # channels, each with a scale and an offset

    for conv in plan_stem(spec):
        side = -(-side // conv.stride)
        placed.append((conv, side))
        normalised += 0 if spec.preactivation else conv.width
    side = side if spec.stem == "cifar" else -(-side // 2)
    for block in (block for stage in plan_stages(spec) for block in stage):
        for conv in block.convs:
            side = -(-side // conv.stride)
            placed.append((conv, side))
            normalised += conv.inputs if spec.preactivation else conv.width
        if block.projection:
            placed.append((block.projection, side))
            normalised += 0 if spec.preactivation else block.projection.width
    features = placed[-1][0].width
    normalised += features if spec.preactivation else 0

    kernels = [(conv.kernel**2 * conv.inputs // conv.groups * conv.width, side) for conv, side in placed]
    return Cost(
        parameters=sum(weights for weights, _ in kernels) + 2 * normalised + (features + 1) * classes,
        multiply_adds=sum(weights * side**2 for weights, side in kernels) + features * classes,
    )
