"""`evaluate`: a model's scores on labelled pictures, and a page about them."""

from pathlib import Path
from typing import Any

from keras_resnet.data.datasets import Data, check_exists, open_dataset
from keras_resnet.environment import require
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.inference.classifier import Classifier, check_crops
from keras_resnet.inference.evaluation import Evaluation, score_pictures
from keras_resnet.inference.runtimes import KerasRuntime


def evaluate(
    model: Any,
    data: Data,
    crops: int = 1,
    split: str | None = None,
    *,
    images: StrPath | None = None,
    out: StrPath | None = None,
) -> Evaluation:
    """Score any MODEL, or a `Classifier`, on `split`; by default on the held-out pictures of `data`.

    `split="all"` scores every picture. `images` is a table's folder of pictures, and `out` a page to write.
    """
    require("train", "evaluate")
    check_crops(crops)
    check_exists(data)
    if out is not None:
        from keras_resnet.reports.pages import check_place

        check_place(Path(out).expanduser(), "evaluate")
    classifier = model if isinstance(model, Classifier) else Classifier(model)
    runtime, card = classifier.runtime, classifier.card
    if not card.labels:
        raise InputError(f"{runtime.name} gives embeddings, which labels cannot score; give it a head")
    evaluation, pictures, outputs = score_pictures(
        classifier, open_dataset(data, card, images=images), crops, split
    )
    if out is not None:
        from keras_resnet.reports.run_page import write_evaluation

        network = runtime.model if isinstance(runtime, KerasRuntime) else None
        title = str(classifier.file or runtime.name)
        write_evaluation(out, title, network, card, pictures, outputs, evaluation.to_dict())
    return evaluation
