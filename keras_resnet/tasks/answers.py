"""What `Classifier.predict` gives for one picture: a list or a dict, which also knows if it is `unknown`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any


class Predictions(list[Any]):
    unknown: bool | None = None  # None from a model that cannot tell


class Values(dict[str, float]):
    unknown: bool | None = None
    intervals: Mapping[str, tuple[float, float]] = MappingProxyType({})


def as_answer(predictions: Any, unknown: bool | None) -> Predictions | Values:
    if not isinstance(predictions, Values):
        predictions = (Values if isinstance(predictions, dict) else Predictions)(predictions)
    predictions.unknown = unknown
    return predictions
