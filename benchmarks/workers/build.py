"""Build ResNet-50 from weights on disk: WHO WORK. `save` puts those of keras.applications there."""

import sys
from pathlib import Path

from protocol import serve

who, work = sys.argv[1], Path(sys.argv[2])
weights, preset = str(work / "applications.weights.h5"), work / "hub_preset"

if who == "ours":
    import keras_resnet

    serve(lambda: keras_resnet.ResNet50(weights="imagenet"))
elif who == "hub":
    sys.path.insert(0, str(work / "peers" / "for-hub"))
    from keras_hub.models import ImageClassifier

    if not preset.exists():
        ImageClassifier.from_preset("hf://timm/resnet50.a1_in1k", preprocessor=None).save_to_preset(
            str(preset)
        )
    serve(lambda: ImageClassifier.from_preset(str(preset), preprocessor=None))
else:
    from keras.applications import ResNet50

    if who == "save":
        ResNet50(weights=None).save_weights(weights)  # random ones cost the same to load and to run
    else:
        serve(lambda: ResNet50(weights=weights))
