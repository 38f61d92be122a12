"""95% confidence intervals for an accuracy, and for the loss between two models on the same pictures."""

import numpy as np
from scipy import stats


def accuracy_interval(right: np.ndarray) -> list[float]:
    return list(map(float, stats.binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")))


def loss_interval(before: np.ndarray, after: np.ndarray) -> list[float]:
    """In points, by Bonett and Price's method, which holds up when only a few answers change."""
    count = len(before) + 2
    lost, gained = ((changed.sum() + 1) / count for changed in (before & ~after, after & ~before))
    error = np.sqrt((lost + gained - (lost - gained) ** 2) / count)
    return [float(100 * end) for end in np.clip(stats.norm.interval(0.95, lost - gained, error), -1, 1)]
