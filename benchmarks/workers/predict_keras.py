"""Label a folder with keras.applications: WEIGHTS FOLDER."""

import sys

import keras
from keras.applications.resnet50 import ResNet50, preprocess_input

weights, folder = sys.argv[1:]
pictures = keras.utils.image_dataset_from_directory(folder, labels=None, image_size=(224, 224), shuffle=False)
print(ResNet50(weights=weights).predict(pictures.map(preprocess_input).prefetch(2), verbose=0).argmax(1))
