"""What `Classifier.predict` gives for one picture: a list or a dict, which also knows if it is `unknown`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any


class _Answer:
    unknown: bool | None = None  # None from a model that cannot tell

    def __repr__(self) -> str:
        return f"Unknown({super().__repr__()})" if self.unknown else super().__repr__()


class Predictions(_Answer, list[Any]):
    pass


class Values(_Answer, dict[str, float]):
    intervals: Mapping[str, tuple[float, float]] = MappingProxyType({})


def as_answer(predictions: Any, unknown: bool | None) -> Predictions | Values:
    if not isinstance(predictions, Values):
        predictions = (Values if isinstance(predictions, dict) else Predictions)(predictions)
    predictions.unknown = unknown
    return predictions
