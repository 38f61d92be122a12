"""Two ways to make a ResNet of your own, and a short training run on scikit-learn's 8×8 digits.

python examples/custom_network.py
"""

import keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import keras_resnet

keras.utils.set_random_seed(0)

# 1. Describe it as data.
spec = keras_resnet.Spec(blocks=(1, 1), widths=(16, 32), stem="cifar", variant="v2", zero_init_residual=True)
model = keras_resnet.ResNet(spec, input_shape=(8, 8, 1), classes=10, classifier_activation=None)

# 2. Or put blocks and stages into a functional model of any shape, such as this denoiser.
noisy = keras.Input((None, None, 1))
x = keras_resnet.residual_stage(keras.layers.Conv2D(16, 3, padding="same")(noisy), 16, blocks=2, norm="group")
x = keras_resnet.residual_block(x, 4, bottleneck=True, dilation=2, norm="group")
denoiser = keras.Model(noisy, keras.layers.Conv2D(1, 1)(x))
print(f"ResNet-{spec.depth}: {model.count_params():,} weights; denoiser: {denoiser.count_params():,}")

digits = load_digits()
pixels = digits.images[..., None] * 255 / 16
train_x, test_x, train_y, test_y = train_test_split(pixels, digits.target, random_state=0)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
rate = keras.optimizers.schedules.CosineDecay(2e-2, decay_steps=5 * len(train_x) // 32)
model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
model.fit(train_x, train_y, batch_size=32, epochs=5, verbose=2)
print(f"held-out accuracy: {model.evaluate(test_x, test_y, verbose=0)[1]:.3f}")
