"""Fit the detector of unfamiliar pictures. It needs no examples of them.

It is a Mahalanobis distance on features of one length (Müller and Hein 2025), with two changes. Fine-tuning
presses the last stage into a point for each class, where strangers land too, so it reads the two stages
before. And it takes absolute values for squares, and multiplies the limit by the length instead of dividing
the features, which leaves only dense layers and ReLUs.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import keras
import numpy as np
from sklearn.model_selection import GroupKFold

from keras_resnet.card import Card
from keras_resnet.data.splits import Split
from keras_resnet.detector import UNKNOWN, Detector
from keras_resnet.models.backbone import feature_levels
from keras_resnet.models.layers import HEAD
from keras_resnet.models.unknown import checksum_of, stage_means, with_unknown
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks.base import Head
from keras_resnet.training.probe import features_of

PICTURES, FOLDS = 512, 5
FEWEST_DIRECTIONS, MOST_DIRECTIONS, SIZE_SHARE = 16, 128, 0.03
SHRINKAGE = 0.2  # of the mean variance
FINEST = 0.03  # of a feature's size; int8 blurs smaller differences
SMALLEST_DISTANCE = 0.4  # so that nearly equal pictures do not make a stranger of every other
FALSE_ALARMS = 0.025
DOUBT_WEIGHT = 0.5  # of the head's lack of evidence, beside the distance; both in standard deviations
GAIN = 1.5  # logits of the output for a standard deviation
NOISE_LOGITS = 30
LENGTH_COPIES = 8  # which keep the length's weight within int8's reach of the others


class Features(NamedTuple):
    stages: np.ndarray  # the means of the stages that the detector reads, side by side
    last: np.ndarray  # what the head reads


class Reader:
    """One pass over some pictures gives all that calibration and the detector need."""

    def __init__(self, model: keras.Model, rule: ResizeRule) -> None:
        levels = list(feature_levels(model).values())[-3:-1]
        self.model, self.rule = model, rule
        self.layers, self.ends = tuple(one.layer for one in levels), np.cumsum([one.width for one in levels])
        means = [*stage_means(model, self.layers), model.get_layer(HEAD).input]
        self._body = keras.Model(model.input, keras.ops.concatenate(means, 1))

    def read(self, pictures: Split) -> Features:
        found = features_of(self._body, pictures, self.rule, "Calibrating")
        return Features(*np.split(found.astype(np.float64), self.ends[-1:], axis=1))


def fit_detector(reader: Reader, train: Split, evidence: tuple[Head, np.ndarray] | None) -> Detector:
    """`evidence` is a layer on the last features, and its summed ReLUs for pictures that were held out."""
    pictures = train.sample(PICTURES, 0, evenly=True)
    features = reader.read(pictures).stages
    room = SIZE_SHARE * reader.model.count_params()
    evidence = evidence if evidence and evidence[0][0].size < room / 2 else None
    room -= evidence[0][0].size if evidence else 0
    # In an int8 file each unit also has scales and biases, as large as 32 weights.
    count = (room / (features.shape[1] + 32) - LENGTH_COPIES) // 2
    count = int(min(np.clip(count, FEWEST_DIRECTIONS, MOST_DIRECTIONS), features.shape[1]))

    usual, spread, deviations = _limits(features, pictures.group_numbers, count)
    limit = usual + spread * deviations * (np.hypot(1, DOUBT_WEIGHT) if evidence else 1)
    directions, length = _whitening(features, count)
    kernel = np.hstack([directions, -directions, np.tile(length[:, None], LENGTH_COPIES)])
    weights = np.repeat([1 / count, -limit / LENGTH_COPIES], [2 * count, LENGTH_COPIES])
    arrays = {f"stage{n}": part for n, part in enumerate(np.split(kernel, reader.ends[:-1]))}
    arrays |= {"distance": GAIN / spread * weights[:, None], "distance_bias": np.zeros(1)}
    if evidence:
        (kernel, bias), sums = evidence
        weight = GAIN * DOUBT_WEIGHT / max(sums.std(), 0.3 * sums.mean(), 0.1)
        arrays |= {"evidence": kernel, "evidence_bias": bias, "doubt": np.full((len(bias), 1), -weight)}
        arrays["doubt_bias"] = weight * sums.mean(keepdims=True)
    first = slice(reader.ends[0])
    arrays |= _noise_unit(features[:, first], reader.read(_noise(reader.rule.size)).stages[:, first])
    return Detector.of(reader.layers, arrays, checksum_of(reader.model))


def _noise(size: tuple[int, int]) -> Split:
    """Coarse and fine, strong and faint, in colour and in grey."""
    random, pictures = np.random.default_rng(0), []
    for scale, reach, channels in product((0.25, 1, 2), (128, 40), (3, 1)):
        shape = (*(max(round(scale * side), 2) for side in size), channels)
        pictures.append(np.uint8(128 + random.integers(-reach, reach, shape)).repeat(3 // channels, axis=2))
    return Split.unlabelled(pictures)


def _noise_unit(features: np.ndarray, noise: np.ndarray) -> dict[str, np.ndarray]:
    """Among varied photos, noise is far off in one direction only, which the mean distance hardly shows."""
    directions, length = _whitening(features, features.shape[1])
    own, made_up = (x @ directions / np.maximum(x @ length, 1e-3)[:, None] for x in (features, noise))
    toward = made_up.mean(axis=0)
    highest, reaches = (own @ toward).max(), made_up @ toward
    if not (clear := reaches[reaches > 2 * max(highest, 0)]).size:  # the pictures are noise-like themselves
        return {}
    limit = max((highest + clear.min()) / 2, 0.4 * np.median(clear))
    gain = NOISE_LOGITS / (np.median(clear) - limit) / max(np.median(noise @ length), 1e-3)
    return {"noise": gain * (directions @ toward - limit * length)[:, None]}


def widened(model: keras.Model, card: Card, train: Split) -> Detector:
    """For a model that has learned a little more: it still knows the old pictures, and these too."""
    assert card.detector
    layers, arrays, checksum = card.detector.layers, card.detector.arrays, checksum_of(model)
    both = with_unknown(model, replace(card, detector=Detector.of(layers, arrays, checksum)))
    assert both
    scoring = keras.Model(model.input, both.get_layer(UNKNOWN).input)
    logits = features_of(scoring, train.sample(PICTURES, 0, evenly=True), card.resize, "Calibrating")
    excess = max(np.quantile(logits, 1 - FALSE_ALARMS), 0)
    return Detector.of(layers, arrays | {"distance_bias": arrays["distance_bias"] - excess}, checksum)


def _whitening(features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Directions in which these features are 0 give or take about their length, and the axis of that."""
    power = np.square(features).mean(axis=0)
    sizes = np.sqrt(power + 0.1 * power.mean() + 1e-20)
    scaled = features / sizes
    mean = scaled.mean(axis=0)
    length = mean / (mean @ mean + 1e-20)
    unit = scaled / np.maximum(scaled @ length, 1e-3)[:, None]
    centre = unit.mean(axis=0)
    variances, axes = np.linalg.eigh((unit - centre).T @ (unit - centre) / len(unit))
    whitening = axes / np.sqrt(variances.clip(0) + SHRINKAGE * variances.mean() + FINEST**2)
    # Random directions keep distances, and give every unit a like range.
    directions = whitening @ np.linalg.qr(np.random.default_rng(0).normal(size=(len(mean), count)))[0]
    return (directions - np.outer(length, centre @ directions)) / sizes[:, None], length / sizes


def _limits(features: np.ndarray, groups: np.ndarray, count: int) -> tuple[float, float, float]:
    """The distance of a fresh picture, by cross-validation: its mean, spread, and limit in spreads."""
    distances, kinds = np.zeros(len(features)), len(np.unique(groups))
    for known, held in GroupKFold(min(FOLDS, kinds)).split(features, groups=groups) if kinds > 1 else ():
        directions, length = _whitening(features[known], count)
        lengths = np.maximum(features[held] @ length, 1e-3)
        distances[held] = np.abs(features[held] @ directions).mean(axis=1) / lengths
    # A few strays in the folder must not widen the limit for all.
    distances = distances.clip(max=4 * np.median(distances))
    usual = max(distances.mean(), SMALLEST_DISTANCE)
    spread = max(distances.std(), 0.1 * usual)
    deviations = max((np.quantile(distances, 1 - FALSE_ALARMS) - usual) / spread, 2)
    return usual, spread, deviations * (1 + 3 / kinds)  # few pictures understate the tail
