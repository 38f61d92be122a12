"""Choose a tensor's int8 range: a wide one rounds coarsely, and a narrow one clips."""

import numpy as np

from keras_resnet.export.graph.nodes import QuantParams
from keras_resnet.export.int8.calibrate import Extent

CANDIDATES = 96
WIDEST_SPREAD = 0.25
LARGEST_PEAKS = 4096
_DEVIATIONS = np.linspace(-3, 3, 7)


def choose_range(extent: Extent, caution: float) -> QuantParams:
    """The least expected squared error, where a clipped peak counts `caution` times.

    A large early map has so many values to round that it pays to clip; a small, sparse one gets headroom.
    """
    lows, low_costs = _clipping(-extent.lows)
    highs, high_costs = _clipping(extent.highs)
    steps = (lows[:, None] + highs) / 255
    costs = extent.counts.sum() * steps**2 / 12 + caution * (low_costs[:, None] + high_costs)
    low, high = np.unravel_index(costs.argmin(), costs.shape)
    scale = float(np.float32(max(steps[low, high], 1e-6)))
    return QuantParams(scale, round(lows[low] / scale))


def _clipping(peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Candidates for one end of the range, and the squared error that each would cause."""
    usual, high, highest = np.quantile(peaks.max(axis=1).clip(1e-12), [0.5, 0.9, 1])
    # Only peaks are known here. Under the usual picture's peak, far more than peaks could be clipped.
    ends = np.linspace(usual, 2.5 * highest, CANDIDATES)
    # Pictures to come will reach further than the few seen, so each peak stands for a log-normal spread.
    spread = min(np.log(high / usual) / 2, WIDEST_SPREAD)
    largest = np.sort(peaks, axis=None)[-LARGEST_PEAKS:].clip(0)
    overshoot = (largest[:, None] * np.exp(spread * _DEVIATIONS) - ends[:, None, None]).clip(0)
    likelihood = np.exp(-(_DEVIATIONS**2) / 2)
    return ends, np.square(overshoot).sum(axis=1) @ likelihood / likelihood.sum()
