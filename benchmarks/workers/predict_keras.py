"""Label a picture or a folder with keras.applications: WEIGHTS PATH PRECISION."""

import sys
from pathlib import Path

import keras
from keras.applications.resnet50 import ResNet50, preprocess_input

weights, path, precision = sys.argv[1:]
keras.config.set_dtype_policy(precision)
model = ResNet50(weights=weights)
if Path(path).is_dir():
    pictures = keras.utils.image_dataset_from_directory(
        path, labels=None, image_size=(224, 224), shuffle=False
    )
    pictures = pictures.map(preprocess_input).prefetch(2)
else:
    picture = keras.utils.load_img(path, target_size=(224, 224))
    pictures = preprocess_input(keras.utils.img_to_array(picture)[None])
print(model.predict(pictures, verbose=0).argmax(1))
