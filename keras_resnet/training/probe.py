"""Fit the classifier alone, on features that are computed once."""

import math
import warnings

import keras
import numpy as np

from keras_resnet.card import ResizeRule
from keras_resnet.data.batches import balancing_weights
from keras_resnet.data.images import load_batches
from keras_resnet.data.splits import Split
from keras_resnet.inference.heads import softmax
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import track
from keras_resnet.training.kernels import use_fast_kernels

_BATCH = 16


def pooled_body(model: keras.Model) -> keras.Model:
    """The model up to its head's input, with fast kernels."""
    body = keras.Model(model.input, model.get_layer(HEAD).input)
    use_fast_kernels(body)
    return body


def pooled_features(model: keras.Model, split: Split, rule: ResizeRule) -> np.ndarray:
    body = pooled_body(model)
    features = np.empty((len(split), body.output.shape[-1]), np.float32)
    batches = track(load_batches(split.sources, rule, _BATCH), "Features", math.ceil(len(split) / _BATCH))
    for number, batch in enumerate(batches):
        # One batch shape means one compilation.
        full = np.resize(batch, (_BATCH, *batch.shape[1:]))
        features[number * _BATCH : (number + 1) * _BATCH] = body.predict_on_batch(full)[: len(batch)]
    return features


def fit_head(
    features: np.ndarray, labels: np.ndarray, balance: float, inverse_penalty: float
) -> list[np.ndarray]:
    """The kernel and bias of a logistic regression. The penalty is for features of unit length."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    centre = features.mean(0)
    scaled = features - centre
    length = float(np.linalg.norm(scaled)) / math.sqrt(len(scaled)) or 1.0
    scaled /= length
    regression = LogisticRegression(C=inverse_penalty, max_iter=300)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression.fit(scaled, labels, sample_weight=balancing_weights(labels, balance))
    kernel, bias = regression.coef_.T / length, regression.intercept_
    if kernel.shape[1] == 1:  # two classes come as the difference between them
        kernel, bias = kernel * [-0.5, 0.5], bias * [-0.5, 0.5]
    return [kernel.astype(np.float32), (bias - centre @ kernel).astype(np.float32)]


def head_scores(head: list[np.ndarray], features: np.ndarray) -> np.ndarray:
    return softmax(features @ head[0] + head[1])


def evenly(split: Split, most: int, seed: int) -> Split:
    """About `most` pictures at most, with the large classes cut first."""
    if len(split) <= most:
        return split
    order = np.random.default_rng(seed).permutation(len(split))
    each = max(most // len(np.unique(split.labels)), 10)
    labels = split.labels[order]
    return split.take(np.sort(np.concatenate([order[labels == label][:each] for label in np.unique(labels)])))
