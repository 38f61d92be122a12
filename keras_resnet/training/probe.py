"""Fit the head alone, on features that are computed once."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator

import keras
import numpy as np

from keras_resnet.data.batches import balancing_weights
from keras_resnet.data.images import load_batches
from keras_resnet.data.splits import Split
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import track
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks.base import Head
from keras_resnet.training.kernels import use_fast_kernels

BATCH = 16

Loader = Callable[[Split, ResizeRule], Iterator[np.ndarray]]


def pooled_body(model: keras.Model) -> keras.Model:
    """The model up to its head's input, with fast kernels."""
    body = keras.Model(model.input, model.get_layer(HEAD).input)
    use_fast_kernels(body)
    return body


def in_batches(function: Callable[[np.ndarray], np.ndarray], batches: Iterable[np.ndarray]) -> np.ndarray:
    """A short batch is filled up, as one shape means one compilation."""
    return np.concatenate([function(np.resize(one, (BATCH, *one.shape[1:])))[: len(one)] for one in batches])


def decoded(split: Split, rule: ResizeRule) -> Iterator[np.ndarray]:
    return load_batches(split.sources, rule, BATCH)


def features_of(
    body: keras.Model, split: Split, rule: ResizeRule, title: str = "Features", load: Loader = decoded
) -> np.ndarray:
    batches = track(load(split, rule), title, math.ceil(len(split) / BATCH))
    return in_batches(body.predict_on_batch, batches)


def fit_head(features: np.ndarray, pictures: Split, balance: float, inverse_penalty: float) -> Head:
    """The task's linear fit, for raw features. The penalty is for features of unit length."""
    from sklearn.exceptions import ConvergenceWarning

    centre, weights = features.mean(0), balancing_weights(pictures.strata, balance)
    scaled = features - centre
    scaled /= (length := float(np.linalg.norm(scaled)) / math.sqrt(len(scaled)) or 1.0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kernel, bias = pictures.task.fit_linear(scaled, pictures.labels, weights, inverse_penalty)
    return [(kernel / length).astype(np.float32), (bias - centre @ kernel / length).astype(np.float32)]
