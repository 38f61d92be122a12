"""Whether a model is as often right as it says, and how to make it so."""

from collections.abc import Callable

import numpy as np

BINS = 15
LIKELY_LOG_SCALE = 0.3  # the prior's standard deviations, which decide where pictures are few
LIKELY_SHIFT = 0.4


def most_likely(
    loss: Callable[[float, np.ndarray], float], scale: float, shifts: int
) -> tuple[float, np.ndarray]:
    """The scale and the shifts that minimise a summed `loss`, expecting about this `scale` and no shifts."""
    from scipy.optimize import minimize

    def penalised(x: np.ndarray) -> float:
        prior = (x[0] / LIKELY_LOG_SCALE) ** 2 + np.square(x[1:] / LIKELY_SHIFT).sum()
        return loss(scale * np.exp(x[0]), x[1:]) + prior / 2

    best = minimize(penalised, np.zeros(1 + shifts), method="L-BFGS-B", bounds=[(-4, 4)] * (1 + shifts)).x
    return float(scale * np.exp(best[0])), best[1:]


def bins_of(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * BINS).astype(int), BINS - 1)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error: the gap between confidence and accuracy, averaged over bins."""
    return float(np.abs(np.bincount(bins_of(confidence), confidence - right)).sum() / len(right))


def error_by_chance(confidence: np.ndarray) -> float:
    """What a perfectly calibrated model would show on so many pictures."""
    random = np.random.default_rng(0)
    draws = (random.random(len(confidence)) < confidence for _ in range(40))
    return float(np.mean([calibration_error(confidence, right) for right in draws]))
