"""Train a new head on a frozen ResNet, then fine-tune all of it.

    python examples/transfer_learning.py photos/ [--size 160] [--epochs 3]

This is an ordinary keras.applications program. Only the import of the network differs.
"""

import argparse

import keras

from keras_resnet import ResNet18, preprocess_input

parser = argparse.ArgumentParser(description="Transfer learning on a folder of class folders.")
parser.add_argument("folder")
parser.add_argument("--size", type=int, default=160)
parser.add_argument("--epochs", type=int, default=3)
options = parser.parse_args()

keras.utils.set_random_seed(0)
shape = (options.size, options.size, 3)
train, held_out = keras.utils.image_dataset_from_directory(
    options.folder, image_size=shape[:2], validation_split=0.2, subset="both", seed=0
)

base = ResNet18(weights="imagenet", include_top=False, input_shape=shape)
base.trainable = False
image = keras.Input(shape)
x = preprocess_input(keras.layers.RandomFlip("horizontal")(image))
x = keras.layers.GlobalAveragePooling2D()(base(x))
model = keras.Model(image, keras.layers.Dense(len(train.class_names))(keras.layers.Dropout(0.2)(x)))


def fit(rate: float, epochs: int) -> None:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    model.fit(train, epochs=epochs, shuffle=False, verbose=2)


fit(3e-3, options.epochs)

base.trainable = True
for layer in base.layers:
    if isinstance(layer, keras.layers.BatchNormalization):
        layer.trainable = False
fit(1e-5, 1)

print(f"held-out accuracy: {model.evaluate(held_out, verbose=0)[1]:.3f}")
