"""Write, time and score each network's int8 file, which is what the user will ship."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from keras_resnet import export
from keras_resnet.card import Card
from keras_resnet.compression.goal import Goal, Measures
from keras_resnet.compression.network import Network
from keras_resnet.compression.timing import Stopwatch
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.export.options import FEWEST_PICTURES
from keras_resnet.export.platforms.microcontroller import arena_bytes
from keras_resnet.inference.classifier import Classifier
from keras_resnet.progress import quiet
from keras_resnet.weights.cards import attach_card

# Export's first attempt, whatever its accuracy, which the search scores for itself.
UNCHECKED: dict[str, Any] = {"check_pictures": FEWEST_PICTURES, "min_accuracy_kept": 0, "min_agreement": 0}


class Int8Files:
    def __init__(self, original: Network, data: Dataset, card: Card, goal: Goal, folder: Path) -> None:
        self._original, self._data, self._card, self._goal, self._folder = original, data, card, goal, folder
        self.stopwatch = Stopwatch(goal.threads)

    def file(self, name: str) -> Path:
        return self._folder / f"{name}.{self._goal.format}"

    def card_for(self, network: Network) -> Card:
        """The search compares networks without `unknown`, which is fitted last."""
        return replace(self._card, resize=network.rule, detector=None)

    def include_unknown(self) -> None:
        """From here on, the original's file is the one that the user would export."""
        if self._card.detector:
            attach_card(model := self._original.build(), self._card)
            self.original = self.write_model(model, "original with unknown", **UNCHECKED).path

    def write(self, network: Network, name: str, rough: bool = False) -> Path:
        """A `rough` file is as fast and quicker to make, but inexact."""
        attach_card(model := network.build(), self.card_for(network))
        few = {"calibration_pictures": FEWEST_PICTURES} if rough else {}
        return self.write_model(model, name, **UNCHECKED | few).path

    def write_model(self, model: Any, name: str, **options: Any) -> export.ExportedFile:
        """As `export --int8` does, with the pictures to choose by as those to check on."""
        write = getattr(export, f"to_{self._goal.format}")
        pictures = Dataset(self._data.classes, {name: self._data.splits[name] for name in ("train", "val")})
        with quiet():
            return write(
                model, self.file(name), int8=pictures, integer_only=bool(self._goal.memory_kb), **options
            )

    @cached_property
    def original(self) -> Path:
        return (
            self.file("original")
            if self.file("original").exists()
            else self.write(self._original, "original")
        )

    def measure(self, file: Path) -> Measures:
        arena = arena_bytes(file) if self._goal.memory_kb else None
        return Measures(*self.stopwatch.latency(file, self.original), file.stat().st_size, arena_bytes=arena)

    def scores(self, file: Path) -> dict[str, Any]:
        """On the pictures to choose by."""
        val = self._data.splits["val"]
        answers = self.answers(file, val)
        # TFLite's probabilities come in 256ths, so a floor keeps one rounded to zero from deciding.
        losses = val.task.losses(val.labels, answers, floor=1 / 512)
        return {"score": val.task.score(val.labels, answers), "loss": float(losses.mean())}

    def answers(self, file: Path, pictures: Split) -> np.ndarray:
        return Classifier(file).probabilities(iter(pictures.sources))
