"""`inspect`: look a data set over before training on it. Nothing in it is changed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_resnet.data import near_copies
from keras_resnet.data.datasets import Data, open_dataset
from keras_resnet.data.decoding import Source
from keras_resnet.data.examining import examine, groups_of
from keras_resnet.data.findings import Findings
from keras_resnet.data.levels import levels_of
from keras_resnet.data.splits import Split, joined
from keras_resnet.environment import import_keras
from keras_resnet.errors import InputError
from keras_resnet.files import StrPath
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks import Task
from keras_resnet.training.devices import find_devices, prefer_fast_kernels

RULE = ResizeRule((160, 160), 1.0, stretch=True)
PENALTY = 0.5  # of the ridge regression, for features of unit length
SUSPECT_SHARE = 0.1  # of the pictures; beyond that the list would be the model's mistakes, not the labels'
FAR = 3.0  # from the usual distance to the neighbours, in its robust standard deviations
OUTLIER_SHARE = 0.03
NEIGHBOURS, REFERENCES = 8, 4000  # more neighbours than a picture usually has copies


def inspect(
    data: Data,
    out: StrPath | None = None,
    *,
    task: str | Task | None = None,
    target: str | Sequence[str] = (),
    images: StrPath | None = None,
) -> Findings:
    """Find unreadable files, copies, leaks, outliers and likely wrong labels. `out` is a page to write.

    The other arguments are those of `train`.
    """
    if out is not None:
        from keras_resnet.reports.pages import check_place

        check_place(Path(out).expanduser(), "inspect")
    dataset = open_dataset(data, task=task, target=target, images=images)
    whole, names = joined(list(dataset.splits.values())), dataset.classes
    if not len((found := examine(whole)).rows):
        raise InputError(
            f"none of the {len(whole)} pictures can be read; the first: {min(found.unreadable.items())[1]}"
        )
    sides = dataset.sides[found.rows]
    whole = whole.take(found.rows)
    whole = replace(whole, task=whole.task.fitted_to(whole.labels), groups=None)
    features = _features(whole, replace(RULE, levels=levels_of(found.extents)))
    sets = near_copies.sets_of(groups_of(whole, found))
    suspects, suggestions = likely_wrong(features, whole, len(names))
    counts = {side: whole.task.examples(whole.labels[sides == side], len(names)) for side in dataset.splits}

    def named(chosen: Sequence[np.ndarray]) -> list[list[str]]:
        return [[whole.names[row] for row in rows] for rows in chosen]

    findings = Findings(
        whole.task.name,
        {side: int((sides == side).sum()) for side in dataset.splits},
        {name: {side: int(own[place]) for side, own in counts.items()} for place, name in enumerate(names)},
        dict(
            zip(
                ("width", "height"),
                np.quantile(found.sizes, (0, 0.5, 1), 0).T.astype(int).tolist(),
                strict=True,
            )
        ),
        found.unreadable,
        named(sets),
        named([rows for rows in sets if len(np.unique(whole.labels[rows], axis=0)) > 1]),
        named([rows for rows in sets if len(set(sides[rows])) > 1]),
        [whole.names[row] for row in outliers(features)],
        [
            {"file": whole.names[row], "label": whole.task.label_text(whole.labels[row], names)}
            | {"suggested": whole.task.label_text(suggestion, names)}
            for row, suggestion in zip(suspects, suggestions, strict=True)
        ],
    )
    if out is not None:
        from keras_resnet.reports.data_page import write_data_page

        pictures: dict[str, tuple[Source, str]] = {
            name: (source, whole.task.label_text(label, names))
            for name, source, label in zip(whole.names, whole.sources, whole.labels, strict=True)
        }
        write_data_page(out, findings, pictures)
    return findings


def _features(pictures: Split, rule: ResizeRule) -> np.ndarray:
    """The means of ResNet-18's last two stages, standardised, at a mean length of one."""
    prefer_fast_kernels()
    keras = import_keras()
    from keras_resnet.builders import ResNet18
    from keras_resnet.training.kernels import use_fast_kernels
    from keras_resnet.training.probe import features_of
    from keras_resnet.training.trials import standardised

    maps = ResNet18(
        include_top=False, input_shape=(*rule.size, 3), levels=["C4", "C5"], dtype=find_devices().precision
    )
    means = [keras.ops.mean(level, (1, 2)) for level in maps.output.values()]
    use_fast_kernels(body := keras.Model(maps.input, keras.ops.concatenate(means, 1)))
    return standardised([features_of(body, pictures, rule)])


def likely_wrong(features: np.ndarray, pictures: Split, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose label a ridge regression of all the others disputes most, and what it would say."""
    task, targets = pictures.task, pictures.task.targets(pictures.labels, width)
    features = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-9)
    centred, ridge = targets - targets.mean(axis=0), PENALTY * np.eye(features.shape[1])
    spread = features @ np.linalg.inv(features.T @ features + ridge).astype(np.float32)
    leverage = np.einsum("ij,ij->i", spread, features)[:, None]
    misses = (centred - spread @ (features.T @ centred)) / (1 - leverage)  # with each picture left out
    suggestions = task.labels_of(targets - misses)
    # How much nearer the regression is to its suggestion than to the label.
    margins = (np.square(misses) - np.square(task.targets(suggestions, width) - targets + misses)).sum(axis=1)
    most = min(max(round(SUSPECT_SHARE * len(pictures)), 1), (margins > 1e-4).sum())
    rows = np.argsort(-margins, kind="stable")[:most]
    return rows, suggestions[rows]


def outliers(features: np.ndarray) -> np.ndarray:
    """The rows that are far from their nearest pictures, farthest first."""
    from scipy.stats import median_abs_deviation
    from sklearn.neighbors import NearestNeighbors

    if len(features) <= 2 * NEIGHBOURS:
        return np.empty(0, int)
    references = features[np.random.default_rng(0).permutation(len(features))[:REFERENCES]]
    distances = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(references).kneighbors(features)[0][:, -1]
    limit = np.median(distances) + FAR * median_abs_deviation(distances, scale="normal")
    return np.argsort(-distances, kind="stable")[
        : min((distances > limit).sum(), math.ceil(OUTLIER_SHARE * len(features)))
    ]
