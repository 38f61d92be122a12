"""SGD steps on one network, fed uint8 batches from the host: WHO MODEL BATCH SIZE STEPS."""

import sys
from itertools import repeat

import numpy as np
from protocol import serve

who, name = sys.argv[1:3]
batch, size, steps = map(int, sys.argv[3:6])
classes = 10 if size == 32 else 1000
random = np.random.default_rng(0)
images = random.integers(0, 256, (batch, size, size, 3), np.uint8)
labels = random.integers(0, classes, batch)


def with_keras():
    import keras_resnet
    from keras_resnet.training.devices import find_devices, prefer_fast_kernels

    prefer_fast_kernels()
    devices = find_devices()
    import keras

    network = {"input_shape": (size, size, 3), "classes": classes, "classifier_activation": None}
    model = keras_resnet.build(name, weights=None, dtype=devices.precision, **network)
    if not devices.jit_compile:
        keras_resnet.fuse_norms(model)
    recipe = keras_resnet.RECIPES["imagenet"].override(learning_rate=0.01)
    keras_resnet.compile_model(model, recipe, steps, jit_compile=devices.jit_compile)
    pair = images, np.eye(classes, dtype=np.float32)[labels]

    def data():
        if keras.backend.backend() == "jax":
            return (batch for batch in repeat(pair))
        import tensorflow as tf

        return tf.data.Dataset.from_tensors(pair).repeat()

    return lambda: model.fit(data(), steps_per_epoch=steps, shuffle=False, verbose=0)


def with_torch():
    import torch
    from torch_networks import network

    device = "cuda" if torch.cuda.is_available() else "cpu"
    layout = torch.channels_last
    torch.backends.cudnn.benchmark = True
    model = network(name, classes).to(device, memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=1e-4, fused=True)
    pair = [torch.from_numpy(array) for array in (images, labels)]
    pair = [tensor.pin_memory() if device == "cuda" else tensor for tensor in pair]

    def work():
        for _ in range(steps):
            x, y = (tensor.to(device, non_blocking=True) for tensor in pair)
            x = (x.permute(0, 3, 1, 2).contiguous(memory_format=layout) - 120.0) / 58
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                loss = torch.nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()

    return work


serve(with_torch() if who == "torch" else with_keras(), steps)
