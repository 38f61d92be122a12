"""A segmentation head on the dilated backbone. It learns to outline discs, and to pass over squares.

python examples/segmentation.py
"""

import keras
import numpy as np

import keras_resnet


def scenes(count: int, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Noisy pictures of a square and a disc, and the disc's masks."""
    images = rng.uniform(0, 90, (count, size, size, 3)).astype("float32")
    masks = np.zeros((count, size, size, 1), "float32")
    grid = np.stack(np.mgrid[:size, :size], -1)
    for image, mask in zip(images, masks, strict=True):
        square = np.abs(grid - rng.uniform(10, size - 10, 2)).max(-1) < rng.uniform(6, 12)
        disc = np.linalg.norm(grid - rng.uniform(12, size - 12, 2), axis=-1) < rng.uniform(8, 14)
        image[square], image[disc], mask[disc] = rng.uniform(100, 255, 3), rng.uniform(100, 255, 3), 1
    return images, masks


keras.utils.set_random_seed(0)
backbone = keras_resnet.ResNet18(include_top=False, output_stride=16, levels=["C2", "C5"], norm="frozen")
keras_resnet.freeze(backbone)  # with more data, freeze less: up_to="C3"
levels = keras_resnet.feature_levels(backbone)

# C5 says what is there, and C2 says where its edge is.
meaning = keras.layers.Conv2D(32, 1, activation="relu")(backbone.output["C5"])
meaning = keras.layers.UpSampling2D(levels["C5"].stride // levels["C2"].stride, interpolation="bilinear")(
    meaning
)
x = keras.layers.Concatenate()([meaning, backbone.output["C2"]])
x = keras.layers.Conv2D(1, 1)(keras.layers.Conv2D(32, 3, padding="same", activation="relu")(x))
model = keras.Model(
    backbone.input, keras.layers.UpSampling2D(levels["C2"].stride, interpolation="bilinear")(x)
)

rng = np.random.default_rng(0)
model.compile(keras.optimizers.Adam(2e-3), keras.losses.BinaryCrossentropy(from_logits=True))
model.fit(*scenes(320, 64, rng), batch_size=4, verbose=2)

# The input size is not fixed, so the same model takes larger pictures.
images, masks = scenes(16, 80, rng)
found, wanted = model.predict(images, verbose=0) > 0, masks > 0
print(f"intersection over union: {(found & wanted).sum() / (found | wanted).sum():.3f}")
