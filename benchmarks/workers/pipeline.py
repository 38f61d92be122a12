"""Shuffled, cropped and mirrored batches: WHO FOLDER SIZE STEPS."""

import sys
import time

import keras
from protocol import serve

import keras_resnet
from keras_resnet.data.batches import PictureCache
from keras_resnet.training.devices import find_devices

BATCH = 32
who, folder, size, steps = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
data = keras_resnet.open_dataset(folder)

if who.startswith("stock"):
    # A crop needs room, so the pictures are read a little larger.
    batches = keras.utils.image_dataset_from_directory(
        folder, image_size=(size * 8 // 7,) * 2, batch_size=BATCH
    )
    batches = batches.take(steps)
    vary = keras.Sequential([keras.layers.RandomCrop(size, size), keras.layers.RandomFlip("horizontal")])
    batches = batches.cache() if who.endswith("cached") else batches
    if who == "stock":
        batches = batches.map(lambda x, y: (vary(x), y))
    else:
        batches = batches.map(lambda x, y: (vary(x), y), num_parallel_calls=-1).prefetch(-1)
else:
    rule, cache = (
        keras_resnet.ResizeRule((size, size), 0.95, "bicubic"),
        PictureCache(512 * ("cached" in who)),
    )
    source = keras_resnet.TrainingBatches(data.train, len(data.classes), rule, BATCH, cache=cache)
    batches = source.stream(0, steps)


def read():
    began = time.perf_counter()
    stamps = [time.perf_counter() for _ in batches]
    return {"seconds": (stamps[-1] - began) / (steps * BATCH)}  # without the wait for tf.data's tuner to end


def training():
    model = keras_resnet.ResNet18(classes=len(data.classes), dtype=find_devices().precision)
    keras_resnet.freeze(model, 2)
    keras_resnet.compile_model(model, "finetune", steps)
    keras_resnet.use_fast_kernels(model)
    coming, count = iter(source.stream()), 6

    def train():
        began, waited = time.perf_counter(), 0.0
        for _ in range(count):
            asked = time.perf_counter()
            batch = next(coming)
            waited += time.perf_counter() - asked
            model.train_on_batch(*batch)
        took = time.perf_counter() - began
        return {"seconds": took / (count * BATCH), "waiting": waited / took}

    def settled():
        for _ in range(3):  # the batches that were made ahead while another contestant played
            model.train_on_batch(*next(coming))
        return train()

    return settled


if who == "training_cached":
    read()
serve(training() if who.startswith("training") else read)
