"""SGD steps on one network, fed uint8 batches from the host: WHO PRECISION MODEL BATCH SIZE STEPS."""

import sys
from itertools import repeat

import numpy as np
from protocol import serve

who, precision, name = sys.argv[1:4]
batch, size, steps = map(int, sys.argv[4:7])
classes = 10 if size == 32 else 1000
random = np.random.default_rng(0)
images = random.integers(0, 256, (batch, size, size, 3), np.uint8)
labels = random.integers(0, classes, batch)


def with_keras():
    import keras_resnet
    from keras_resnet.training.devices import find_devices, prefer_fast_kernels

    if who == "ours":
        prefer_fast_kernels()
    devices = find_devices()
    import keras

    network = {"input_shape": (size, size, 3), "classes": classes, "classifier_activation": None}
    dtype = devices.precision if precision == "auto" else precision
    model = keras_resnet.build(name, weights=None, dtype=dtype, **network)
    recipe = keras_resnet.RECIPES["imagenet"].override(learning_rate=0.01)
    keras_resnet.compile_model(model, recipe, steps, jit_compile=devices.jit_compile)
    if who == "ours":
        keras_resnet.use_fast_kernels(model)
    pair = images, np.eye(classes, dtype=np.float32)[labels]

    def data():
        if keras.backend.backend() == "jax":
            return (batch for batch in repeat(pair))
        import tensorflow as tf

        # `fit` ends by waiting for the tuner's thread, which is no part of a step.
        options = tf.data.Options()
        options.autotune.enabled = False
        return tf.data.Dataset.from_tensors(pair).repeat().with_options(options)

    return lambda: model.fit(data(), steps_per_epoch=steps, shuffle=False, verbose=0)


def with_torch():
    import torch
    from torch_networks import network

    device = "cuda" if torch.cuda.is_available() else "cpu"
    layout = torch.channels_last if who == "torch" else torch.contiguous_format
    torch.backends.cudnn.benchmark = True
    model = network(name, classes).to(device, memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=1e-4, fused=who == "torch")
    pair = [torch.from_numpy(array) for array in (images, labels)]
    pair = [tensor.pin_memory() if device == "cuda" else tensor for tensor in pair]

    def work():
        for _ in range(steps):
            x, y = (tensor.to(device, non_blocking=True) for tensor in pair)
            x = (x.permute(0, 3, 1, 2).contiguous(memory_format=layout) - 120.0) / 58
            with torch.autocast(device, torch.bfloat16, enabled=precision != "float32"):
                loss = torch.nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()

    return work


serve(with_torch() if who.startswith("torch") else with_keras(), steps)
