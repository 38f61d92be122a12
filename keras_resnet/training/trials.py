"""Questions about the data, answered by cross-validating a ridge regression on the training pictures."""

from collections.abc import Callable
from functools import cached_property

import keras
import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GroupKFold

from keras_resnet.data.splits import Split
from keras_resnet.models.backbone import feature_extractor, feature_levels
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.training.kernels import use_fast_kernels
from keras_resnet.training.probe import BATCH, Loader, decoded, in_batches

MOST_PICTURES, FOLDS = 240, 8
PENALTY = 0.3  # for features of unit length


class Trials:
    """A sample of the training pictures, and what the network makes of them before it is trained."""

    def __init__(
        self,
        model: keras.Model,
        train: Split,
        width: int,
        rule: ResizeRule,
        seed: int,
        load: Loader = decoded,
    ) -> None:
        self.pictures = train.sample(MOST_PICTURES, seed, evenly=True).sample(2 * MOST_PICTURES, seed)
        self.images = np.concatenate(list(load(self.pictures, rule)))
        self._targets = train.task.targets(self.pictures.labels, width)
        self._groups = self.pictures.group_numbers
        self._describe = _describer(model)
        self.features = self.features_of(self.images)

    @property
    def possible(self) -> bool:
        return len(np.unique(self._groups)) >= FOLDS

    @cached_property
    def own_errors(self) -> np.ndarray:
        return self.errors(self.features)

    def features_of(self, images: np.ndarray) -> np.ndarray:
        return in_batches(self._describe, (images[at : at + BATCH] for at in range(0, len(images), BATCH)))

    def errors(self, features: np.ndarray, *changed: np.ndarray) -> np.ndarray:
        return cross_validated_errors([features, *changed], self._targets, self._groups)


def cross_validated_errors(views: list[np.ndarray], targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Squared errors on each picture's first view, having learned from every view of the other groups."""
    count, every = len(targets), standardised(views)
    gram, targets = (every @ every.T).astype(np.float64), targets - targets.mean(axis=0)
    errors = np.empty(targets.shape)
    for known, held in GroupKFold(FOLDS).split(targets, groups=groups):
        rows = (known + count * np.arange(len(views))[:, None]).ravel()
        ridge = KernelRidge(PENALTY * len(views), kernel="precomputed")
        fitted = ridge.fit(gram[np.ix_(rows, rows)], targets[rows % count])
        errors[held] = (fitted.predict(gram[np.ix_(held, rows)]) - targets[held]) ** 2
    return errors


def standardised(views: list[np.ndarray]) -> np.ndarray:
    """All their rows, scaled so that the first view's features count alike and have a mean length of one."""
    variance = views[0].var(axis=0)
    every = (np.concatenate(views) - views[0].mean(axis=0)) / np.sqrt(
        variance + 0.1 * variance.mean() + 1e-12
    )
    return every / (float(np.linalg.norm(every[: len(views[0])]) / np.sqrt(len(views[0]))) or 1)


def _describer(model: keras.Model) -> Callable[[np.ndarray], np.ndarray]:
    """The means of the last three stages, and how the first of them slopes across and down the picture."""
    maps = feature_extractor(model, list(feature_levels(model))[-3:])
    use_fast_kernels(maps)

    def describe(batch: np.ndarray) -> np.ndarray:
        levels = list(maps.predict_on_batch(batch).values())
        rows, columns = (np.linspace(-1, 1, side, dtype=np.float32) / side for side in levels[0].shape[1:3])
        slopes = [rows @ levels[0].mean(axis=2), columns @ levels[0].mean(axis=1)]
        return np.concatenate([*(level.mean(axis=(1, 2)) for level in levels), *slopes], axis=1)

    return describe
