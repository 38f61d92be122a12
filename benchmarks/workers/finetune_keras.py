"""The method of Keras's transfer-learning guide, on the same network and weights: DATA MODEL SEED.

Two epochs for a new head on the frozen body, then one for everything at a rate of 1e-5.
"""

import sys

import keras
import tensorflow as tf

import keras_resnet

folder, name, seed = sys.argv[1:]
keras.utils.set_random_seed(int(seed))
train, val = (
    keras.utils.image_dataset_from_directory(f"{folder}/{split}", image_size=(224, 224), verbose=False)
    for split in ("train", "val")
)
classes = len(train.class_names)
vary = keras.Sequential([keras.layers.RandomFlip("horizontal"), keras.layers.RandomRotation(0.1)])
train = train.map(lambda x, y: (vary(x), y)).prefetch(tf.data.AUTOTUNE).cache()
val = val.prefetch(tf.data.AUTOTUNE).cache()

body = keras_resnet.build(name, include_top=False, input_shape=(224, 224, 3), pooling="avg")
image = keras.Input((224, 224, 3))
model = keras.Model(
    image, keras.layers.Dense(classes)(keras.layers.Dropout(0.2)(body(image, training=False)))
)
show = keras.callbacks.LambdaCallback(
    on_epoch_end=lambda epoch, logs: print(f"val_accuracy {logs['val_accuracy']:.4f}", flush=True)
)
for body.trainable, rate, epochs in ((False, 1e-3, 2), (True, 1e-5, 1)):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    model.fit(train, epochs=epochs, validation_data=val, callbacks=[show], verbose=0)
