"""Our pipelines, optimizer set-up and step decay inside your own `model.fit`.

python examples/own_fit.py OUT.keras
"""

import sys

import keras
from sklearn.datasets import load_digits

import keras_resnet

keras.utils.set_random_seed(0)
digits = load_digits()
pictures = digits.images * 255 / 16  # RGB or grey, 0-255; a folder's path would do in place of the dict
data = keras_resnet.open_dataset(
    {"train": (pictures[:1500], digits.target[:1500]), "val": (pictures[1500:], digits.target[1500:])}
)
classes, rule = len(data.classes), keras_resnet.ResizeRule((8, 8), crop=1.0)
training = keras_resnet.TrainingBatches(data.train, classes, rule, batch_size=32, augment="none", flip=False)
validation = keras_resnet.ValidationBatches(data.held_out, classes, rule, batch_size=64)

spec = keras_resnet.Spec(blocks=(1, 1), widths=(16, 32), stem="cifar")
model = keras_resnet.ResNet(spec, input_shape=(*rule.size, 3), classes=classes)

# The paper's SGD and true L2 decay, with its schedule shrunk to six epochs. `schedule` holds a StepDecay;
# to write your own, compile as usual and pass keras_resnet.callbacks.StepDecay([3, 5], unit="epoch").
recipe = keras_resnet.RECIPES["cifar"].override(epochs=6)
schedule = keras_resnet.compile_model(model, recipe, training.steps_per_epoch)
keras_resnet.use_fast_kernels(model)
model.fit(
    training.stream(),
    epochs=recipe.epochs,
    steps_per_epoch=training.steps_per_epoch,
    validation_data=validation.stream(),
    validation_steps=validation.steps,
    callbacks=[*schedule, keras.callbacks.TerminateOnNaN()],
    shuffle=False,  # the stream is shuffled already
    verbose=2,
)

# With its card, the file carries its labels and resize rule into predict, evaluate and export.
keras_resnet.save_model(model, sys.argv[1], keras_resnet.Card(data.classes, rule))
print(f"top-1 {keras_resnet.evaluate(sys.argv[1], data).top1:.3f}")
