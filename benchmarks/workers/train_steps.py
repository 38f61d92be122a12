"""SGD steps on one network, fed uint8 batches from the host: WHO PRECISION MODEL BATCH SIZE STEPS [FOLDER].

With a FOLDER the batches are random crops of its JPEG files, none of them cached, and the clock starts once
the first ones have been used.
"""

import sys
import time
from itertools import repeat

import numpy as np
from protocol import serve

who, precision, name = sys.argv[1:4]
batch, size, steps = map(int, sys.argv[4:7])
folder = sys.argv[7] if sys.argv[7:] else None
unclocked = 40 if folder else 0
classes = 10 if size == 32 else 1000
random = np.random.default_rng(0)
images = random.integers(0, 256, (batch, size, size, 3), np.uint8)
labels = random.integers(0, classes, batch)


def with_keras():
    import keras_resnet
    from keras_resnet.data.batches import PictureCache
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
        if folder:
            files, rule = keras_resnet.open_dataset(folder).train, keras_resnet.ResizeRule((size, size))
            source = keras_resnet.TrainingBatches(
                files, classes, rule, batch, "resized_crop", cache=PictureCache(0)
            )
            return source.stream(0, unclocked + steps)
        if keras.backend.backend() == "jax":
            return (batch for batch in repeat(pair))
        import tensorflow as tf

        # `fit` ends by waiting for the tuner's thread, which is no part of a step.
        options = tf.data.Options()
        options.autotune.enabled = False
        return tf.data.Dataset.from_tensors(pair).repeat().with_options(options)

    class Clock(keras.callbacks.Callback):
        def on_train_batch_begin(self, step, logs=None):
            if step == unclocked:
                self.model.get_metrics_result()  # which waits for the device
                self.began = time.perf_counter()

    def work():
        clock = Clock()
        model.fit(data(), steps_per_epoch=unclocked + steps, callbacks=[clock], shuffle=False, verbose=0)
        return {"seconds": (time.perf_counter() - clock.began) / steps}

    return work


def with_torch():
    import torch
    from torch_loader import loader
    from torch_networks import network

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tuned = who != "torch_default"
    layout = torch.channels_last if tuned else torch.contiguous_format
    torch.backends.cudnn.benchmark = True
    model = network(name, classes).to(device, memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=1e-4, fused=tuned)
    pair = [torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(labels)]
    pair = [tensor.pin_memory() if device == "cuda" else tensor for tensor in pair]
    batches = loader(folder, size, batch, unclocked + steps, 0.08) if folder else [pair] * steps

    def loss_of(x, y):
        x = (x.contiguous(memory_format=layout) - 120.0) / 58
        with torch.autocast(device, torch.bfloat16, enabled=precision != "float32"):
            return torch.nn.functional.cross_entropy(model(x), y)

    if who == "torch_compiled":
        loss_of = torch.compile(loss_of, mode="reduce-overhead" if device == "cuda" else None)
    copying = torch.cuda.Stream() if device == "cuda" else None

    def on_device(pair):
        """On a stream of its own, so that the copy overlaps the step before."""
        if not copying:
            return pair
        with torch.cuda.stream(copying):
            pair = [tensor.to(device, non_blocking=True) for tensor in pair]
        torch.cuda.current_stream().wait_stream(copying)
        for tensor in pair:
            tensor.record_stream(torch.cuda.current_stream())
        return pair

    def work():
        loss = torch.zeros(())
        for step, pair in enumerate(batches):
            if step == unclocked:
                loss.item()
                began = time.perf_counter()
            optimizer.zero_grad()
            loss = loss_of(*on_device(pair))
            loss.backward()
            optimizer.step()
        loss.item()
        return {"seconds": (time.perf_counter() - began) / steps}

    return work


serve(with_torch() if who.startswith("torch") else with_keras())
