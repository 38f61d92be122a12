"""Which channels the task needs: those whose removal would change the loss most, to first order."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_resnet.compression.network import Network
from keras_resnet.compression.prune import Kept, wire
from keras_resnet.models.backbone import all_layers
from keras_resnet.tasks import Task
from keras_resnet.training.kernels import use_fast_kernels


def importance(
    network: Network, batches: Iterable[tuple[np.ndarray, np.ndarray]], task: Task, dtype: str = "float32"
) -> dict[str, np.ndarray]:
    """A score for each channel of each band, from batches of pictures and their targets."""
    wiring, model = wire(network.spec), network.build(classifier_activation=None, dtype=dtype)
    use_fast_kernels(model)
    loss_of, _ = task.loss(from_logits=True, smoothing=0)
    kernels = {layer.name: layer.kernel for layer in all_layers(model) if layer.name in wiring.reads}

    @tf.function(autograph=False)
    def effects(images: Any, targets: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            # The norms use the batch's statistics, as training will, which makes up for a channel's mean.
            logits = model(tf.cast(images, tf.float32), training=True)
            loss = loss_of(targets, logits)
        gradients = tape.gradient(loss, kernels)
        return {
            name: tf.reduce_sum(tf.reshape(gradients[name] * kernel, (-1, *kernel.shape[-2:])), 0)
            for name, kernel in kernels.items()
        }

    scores = {band: np.zeros(width) for band, width in wiring.widths.items()}
    for batch in batches:
        change = {band: np.zeros(width) for band, width in wiring.widths.items()}
        for name, effect in effects(*batch).items():
            widths = [wiring.widths[band] for band in wiring.reads[name]]
            groups = sum(widths) // effect.shape[0]
            by_input = effect.numpy().reshape(effect.shape[0], groups, -1).sum(2).T.ravel()
            for band, part in zip(wiring.reads[name], np.split(by_input, np.cumsum(widths)), strict=False):
                change[band] += part
        scores = {band: scores[band] + change[band] ** 2 for band in scores}
    return scores


def best_channels(network: Network, scores: Mapping[str, np.ndarray], widths: Mapping[str, int]) -> Kept:
    kept, groups = {}, wire(network.spec).groups
    for band, width in widths.items():
        grouped = scores[band].reshape(groups[band], -1)
        best = np.argsort(-grouped, kind="stable")[:, : width // groups[band]]
        kept[band] = np.sort(best + np.arange(groups[band])[:, None] * grouped.shape[1], axis=None)
    return kept
