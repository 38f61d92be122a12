"""Shuffle 5% of the labels, and see how many `inspect` and cleanlab find. Needs the benchmarks extra.

python benchmarks/label_noise.py CLASS_FOLDERS...
"""

import sys

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import keras_resnet

SHARE, SEEDS = 0.05, 3


def suspects_of_cleanlab(features, labels):
    """As its guide has it: cross-validated probabilities, from a model that is tuned on the same labels."""
    model = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=[0.001, 0.01, 0.1], cv=3, max_iter=200))
    probabilities = cross_val_predict(model, features, labels, cv=5, method="predict_proba")
    methods = "self_confidence", "normalized_margin"
    return {
        name: np.argsort(get_label_quality_scores(labels, probabilities, method=name)) for name in methods
    }


for folder in sys.argv[1:]:
    pictures = keras_resnet.open_dataset(folder).train
    files, width = list(pictures.sources), pictures.labels.max() + 1
    features, count, found = keras_resnet.embed("resnet18", files), round(SHARE * len(files)), {}
    for seed in range(SEEDS):
        random, labels = np.random.default_rng(seed), pictures.labels.copy()
        wrong = random.choice(len(files), count, replace=False)
        labels[wrong] = (labels[wrong] + random.integers(1, width, count)) % width
        data = keras_resnet.from_arrays({"train": (files, labels)})
        rows = {name: row for row, name in enumerate(data.train.names)}
        ours = [rows[one["file"]] for one in keras_resnet.inspect(data).likely_wrong]
        for name, ranked in ({"inspect": ours} | suspects_of_cleanlab(features, labels)).items():
            found.setdefault(name, []).append(np.isin(ranked[:count], wrong).mean())
    shares = ", ".join(f"{name} {np.mean(each):.0%}" for name, each in found.items())
    print(f"{folder}: of {count} wrong labels, the first {count} suspects hold: {shares}", flush=True)
