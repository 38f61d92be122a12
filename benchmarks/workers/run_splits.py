"""The pictures on each side of one of our runs."""

import json
from pathlib import Path

import numpy as np

from keras_resnet.data.splits import joined


def split_as_in(run, dataset):
    whole, names = joined(list(dataset.splits.values())), json.loads(Path(run, "split.json").read_bytes())
    return {
        side: whole.take(np.flatnonzero(np.isin(list(whole.names), names[side])))
        for side in ("train", "val", "test")
        if side in names
    }
