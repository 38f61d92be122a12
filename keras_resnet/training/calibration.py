"""The last step of a run: honest probabilities, folded into the head, and the detector of strangers."""

from dataclasses import replace
from typing import NamedTuple

import keras
import numpy as np

from keras_resnet.card import Card
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import say
from keras_resnet.training.kernels import use_fast_kernels
from keras_resnet.training.novelty import Reader, fit_detector, widened

MOST_VAL, FEW = 2000, 50


class Answers(NamedTuple):
    """What a network said, before any activation, of pictures that it had not trained on."""

    labels: np.ndarray
    logits: np.ndarray
    still_to_train: float = 0.0  # the share of the run that came after


def calibrate(
    model: keras.Model,
    card: Card,
    data: Dataset,
    answers: Answers | None,
    balance: float = 0.0,
    smoothing: float = 0.0,
) -> Card:
    """Change the model's head, and return its card. Without `answers`, the `val` pictures give them."""
    use_fast_kernels(model)
    reader, layer, task = Reader(model, card.resize), model.get_layer(HEAD), card.task
    kernel, bias = task.to_training(layer.get_weights())
    if answers is None:
        val = data.splits["val"].sample(MOST_VAL, 0)
        answers = Answers(val.labels, reader.read(val).last @ kernel + bias)
    skew = balance * np.log(np.maximum(task.examples(data.train.labels, len(bias)), 1))
    task, scale, shift = task.calibration(answers.labels, answers.logits, skew - skew.mean(), smoothing)
    scale *= 1 + task.late_sharpening * answers.still_to_train
    head = [scale * kernel, scale * bias + shift]
    layer.set_weights(task.to_model(head))
    if len(data.train) < FEW:
        say(f"With under {FEW} training pictures, the probabilities are rough, and `unknown` catches little.")
    evidence = task.evidence(head, scale * answers.logits + shift)
    return replace(card, task=task, detector=fit_detector(reader, data.train, evidence))


def carried_over(model: keras.Model, card: Card, train: Split) -> Card:
    """For a model that has learned too little to be measured anew."""
    if not card.detector:
        return card
    return replace(card, detector=widened(model, card, train))
