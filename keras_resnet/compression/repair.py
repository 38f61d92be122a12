"""Before channels go, hand their weights to the kept channels that predict them best."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_resnet.compression.network import Network
from keras_resnet.compression.prune import Kept, wire
from keras_resnet.training.kernels import use_fast_kernels

RIDGE = 1e-3  # of a channel's mean square


def lean_on_kept(network: Network, kept: Kept, batches: Iterable[np.ndarray], dtype: str) -> Network:
    wiring, model = wire(network.spec), network.build(dtype=dtype)
    use_fast_kernels(model)
    inputs = {
        layer.name: layer.input
        for layer in model.layers
        if not kept.keys().isdisjoint(wiring.reads.get(layer.name, ())) and getattr(layer, "groups", 0) == 1
    }
    if not inputs:
        return network
    watch = keras.Model(model.input, inputs)

    @tf.function(autograph=False)
    def products(images: Any) -> dict[str, Any]:
        maps = watch(tf.cast(images, tf.float32), training=True)
        pixels = {name: tf.cast(tf.reshape(x, (-1, x.shape[-1])), tf.float32) for name, x in maps.items()}
        return {name: tf.matmul(x, x, transpose_a=True) for name, x in pixels.items()}

    sums = dict.fromkeys(inputs, np.zeros(()))
    for images in batches:
        sums = {name: sums[name] + product.numpy() for name, product in products(images).items()}
    arrays = dict(network.arrays)
    for name, moments in sums.items():
        stay, (kernel,) = wiring.places(wiring.reads[name], kept), arrays[name]
        go = np.setdiff1d(np.arange(len(moments)), stay)
        own = moments[np.ix_(stay, stay)]
        own += np.diag(RIDGE * own.diagonal() + 1e-9)
        arrays[name] = [repaired := kernel.copy()]
        repaired[:, :, stay] += (
            np.linalg.solve(own, moments[np.ix_(stay, go)]).astype(np.float32) @ kernel[:, :, go]
        )
    return replace(network, arrays=arrays)
