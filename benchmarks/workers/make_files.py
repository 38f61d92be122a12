"""Export one model with every tool, calibrated on the same pictures: MODEL SIZE IMAGENET OUT."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from quantisers import with_nncf, with_onnxruntime

import keras_resnet
from keras_resnet.export.int8.pictures import choose_pictures

name, size, imagenet, out = sys.argv[1], int(sys.argv[2]), sys.argv[3], Path(sys.argv[4])
keras_resnet.export.to_folder(name, out, formats=["onnx", "tflite"], int8=imagenet, size=size)
reference = keras_resnet.Classifier(out / "model.onnx")
pictures = choose_pictures(imagenet, reference.card, keras_resnet.export.Options())
answers = np.concatenate([reference.runtime(image[None]) for image in pictures.check]).argmax(1)
np.savez(out / "check.npz", images=pictures.check, labels=pictures.labels, answers=answers)

# The peers' quantisers start from our float file, whose norms are folded as they like.
images = pictures.calibration.astype(np.float32)
with_nncf(out / "model.onnx", out / "nncf.xml", images)
with_onnxruntime(out / "model.onnx", out / "tuned.int8.onnx", images, tuned=True)
with_onnxruntime(out / "model.onnx", out / "default.int8.onnx", images, tuned=False)

model = keras_resnet.build(name, input_shape=(size, size, 3))
model(images[:1])
model.export(str(out / "stock.onnx"), format="onnx", verbose=False)
small = {"optimizations": [tf.lite.Optimize.DEFAULT]}
calibrated = small | {"representative_dataset": lambda: ([image[None]] for image in images)}
for file, settings in {"stock": {}, "stock.weights8": small, "stock.int8": calibrated}.items():
    model.export(str(out / f"{file}.tflite"), format="litert", verbose=False, **settings)
(out / "done").touch()
