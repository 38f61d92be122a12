"""Export ResNet-50 to ONNX: ours|stock."""

import sys
import tempfile

import keras
from protocol import serve

import keras_resnet

model = keras_resnet.ResNet50() if sys.argv[1] == "ours" else keras.applications.ResNet50(weights=None)
model(keras.ops.zeros((1, 224, 224, 3)))  # Keras exports only a model that has been called
with tempfile.TemporaryDirectory() as folder:
    if sys.argv[1] == "ours":
        serve(lambda: keras_resnet.export.to_onnx(model, f"{folder}/model.onnx"))
    else:
        serve(lambda: model.export(f"{folder}/model.onnx", format="onnx", verbose=False))
