"""Two classes from one sigmoid, as other people's models have it. The output is the second class's."""

from dataclasses import dataclass

import numpy as np

from keras_resnet.tasks.base import Fit
from keras_resnet.tasks.cells import Columns
from keras_resnet.tasks.multilabel import sigmoid
from keras_resnet.tasks.single import SingleLabel


@dataclass(frozen=True)
class Binary(SingleLabel):
    name = "binary"
    activation = "sigmoid"
    trainable = False

    @classmethod
    def fits(cls, columns: Columns) -> Fit:
        return "no"

    def name_count(self, width: int) -> int:
        return width + 1

    def activate(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits)

    def per_name_outputs(self, outputs: np.ndarray) -> np.ndarray:
        return np.concatenate([1 - outputs, outputs], axis=-1)
