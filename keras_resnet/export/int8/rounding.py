"""Round a layer's weights to int8 so that its output, rather than each weight, stays close.

Each weight's rounding error is made up for by the weights not yet rounded (Frantar et al. 2022, GPTQ, in the
form of Chee et al. 2023, LDLQ), and the bias takes what is left on average (Nagel et al. 2019).
"""

from dataclasses import replace

import numpy as np
import scipy.linalg

from keras_resnet.export.graph.nodes import Weights
from keras_resnet.export.int8.calibrate import Moments

# Without VNNI, x86 multiplies two neighbouring input channels by their weights and adds the pair in 16 bits,
# which saturate. The usual cure gives up a bit of every weight. Bounding each pair's sum is enough.
PAIR_LIMIT = 128  # 255 × 128 < 2 ** 15
BLOCK = 64


def round_weights(weights: Weights, moments: Moments, finest: np.ndarray) -> Weights:
    """`finest` is the smallest step that each output may have."""
    height, width, inputs, _ = weights.kernel.shape
    kernel = weights.kernel.reshape(height * width * inputs, weights.groups, -1).transpose(1, 0, 2)
    paired = inputs % 2 == 0
    # With an odd number of channels, runtimes differ in how they pair them. Depthwise kernels pair none.
    limit = 127 if paired or weights.is_depthwise else PAIR_LIMIT // 2
    step = np.abs(kernel).max(axis=1) / limit
    if paired:
        step = np.maximum(step, np.abs(kernel[:, ::2] + kernel[:, 1::2]).max(axis=1) / PAIR_LIMIT)
    step = np.maximum(step, finest.reshape(step.shape)).astype(np.float32)[:, None]
    rounded = _round(kernel / step, moments, limit, paired) * step
    drift = moments.mean[:, None] @ (kernel - rounded)
    return replace(
        weights,
        kernel=rounded.transpose(1, 0, 2).reshape(weights.kernel.shape),
        bias=weights.bias + drift.ravel(),
        step=step.ravel(),
    )


def _round(exact: np.ndarray, moments: Moments, limit: int, paired: bool) -> np.ndarray:
    """`exact` is groups × inputs × outputs, in steps."""
    count = exact.shape[1]
    order, feedback = _feedback(moments) if moments.covariance is not None else (np.arange(count), None)
    whole, errors = np.zeros_like(exact), np.zeros_like(exact)  # the errors go in the order of rounding
    for start in range(0, count, BLOCK):
        rows = order[start : start + BLOCK]
        wanted = exact[:, rows]
        if feedback is not None:
            wanted += feedback[:, start : start + BLOCK, :start] @ errors[:, :start]
        for position, row in enumerate(rows, start):
            value = wanted[:, position - start]
            if feedback is not None:
                value = (
                    value + (feedback[:, position, None, start:position] @ errors[:, start:position])[:, 0]
                )
            value = np.rint(value).clip(-limit, limit)
            if paired:
                partner = whole[:, row ^ 1]
                value = value.clip(-PAIR_LIMIT - partner, PAIR_LIMIT - partner)
            whole[:, row], errors[:, position] = value, exact[:, row] - value
    return whole


def _feedback(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """The order of rounding, liveliest input first, and how much each weight takes of the earlier errors."""
    assert moments.covariance is not None
    variances = np.einsum("gii->gi", moments.covariance)
    backwards = np.argsort(variances.sum(axis=0), kind="stable")
    covariance, variances = moments.covariance.take(backwards, 1).take(backwards, 2), variances[:, backwards]
    # The fewer patches there were for each input, the less their correlations are to be trusted.
    doubt = len(backwards) / moments.count
    np.einsum("gii->gi", covariance)[:] += (
        doubt * variances + 0.01 * variances.mean(axis=1, keepdims=True) + 1e-20
    )
    factor = scipy.linalg.cholesky(covariance, lower=True, check_finite=False)[:, ::-1, ::-1]
    feedback = factor / np.einsum("gii->gi", factor)[:, None]
    return backwards[::-1], feedback.transpose(0, 2, 1)
