"""Keep only as much of fine-tuning's change to the body as helps on pictures that it has not trained on.

Where the pretrained features already suit the pictures, much of the change only learns them by heart.
"""

from collections.abc import Callable

import keras
import numpy as np

from keras_resnet.data.splits import Split
from keras_resnet.training.checkpoint import values_of
from keras_resnet.training.checkpointer import Weights

SHARES = (1.0, 0.8, 0.6, 0.4, 0.2)
SCALES = np.geomspace(0.5, 4, 10)  # of the logits, whose size changes with the share
# In the summed loss. Halfway through a run the weights are noisy, and any blend looks a little better.
CLEAR_GAIN = 3.0
REGROWTH = 0.3  # the last pass enlarges the logits again, by about the share to minus this power


def pull_back(
    model: keras.Model, first_body: Weights, logits_now: Callable[[], np.ndarray], pictures: Split
) -> tuple[float, np.ndarray]:
    """Move the model's body toward its first weights. Gives the share kept, and logits to calibrate on."""
    *body, kernel, bias = values_of(model.weights)

    def keep(share: float) -> None:
        blend = (first + share * (last - first) for first, last in zip(first_body, body, strict=True))
        model.set_weights([*(body if share == 1 else blend), kernel, bias])

    def logits_at(share: float) -> np.ndarray:
        keep(share)
        return logits_now()

    share, logits = best_share(logits_at, pictures)
    keep(share)
    return share, logits / share**REGROWTH if pictures.task.activation else logits


def best_share(logits_at: Callable[[float], np.ndarray], pictures: Split) -> tuple[float, np.ndarray]:
    """Go back in steps while the loss falls. Gives the share of the change to keep, and its logits."""
    whole = best = SHARES[0], logits_at(SHARES[0])
    first = least = _least_loss(best[1], pictures)
    for share in SHARES[1:]:
        if (loss := _least_loss(logits := logits_at(share), pictures)) >= least:
            break
        best, least = (share, logits), loss
    witnesses = len(np.unique(pictures.group_numbers))  # near-copies are right or wrong together
    return best if (first - least) * witnesses > CLEAR_GAIN else whole


def _least_loss(logits: np.ndarray, pictures: Split) -> float:
    loss, _ = pictures.task.loss(from_logits=True, smoothing=0)
    targets = pictures.task.targets(pictures.labels, logits.shape[1])
    return min(float(loss(targets, np.float32(scale) * logits)) for scale in SCALES)
