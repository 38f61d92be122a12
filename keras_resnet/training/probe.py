"""Fit the head alone, on features that are computed once."""

import math
import warnings

import keras
import numpy as np

from keras_resnet.card import ResizeRule
from keras_resnet.data.batches import balancing_weights
from keras_resnet.data.images import load_batches
from keras_resnet.data.splits import Split
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import track
from keras_resnet.tasks.base import Head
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


def fit_head(features: np.ndarray, pictures: Split, balance: float, inverse_penalty: float) -> Head:
    """The task's linear fit, for raw features. The penalty is for features of unit length."""
    from sklearn.exceptions import ConvergenceWarning

    centre, weights = features.mean(0), balancing_weights(pictures.strata, balance)
    scaled = features - centre
    scaled /= (length := float(np.linalg.norm(scaled)) / math.sqrt(len(scaled)) or 1.0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kernel, bias = pictures.task.fit_linear(scaled, pictures.labels, weights, inverse_penalty)
    return [(kernel / length).astype(np.float32), (bias - centre @ kernel / length).astype(np.float32)]
