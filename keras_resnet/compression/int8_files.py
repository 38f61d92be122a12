"""Write, time and score each network's int8 file, which is what the user will ship."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from keras_resnet import export
from keras_resnet.card import Card
from keras_resnet.compression.goal import Goal, Measures
from keras_resnet.compression.network import Network
from keras_resnet.data.images import noise
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.export.options import FEWEST_PICTURES
from keras_resnet.export.platforms.microcontroller import arena_bytes
from keras_resnet.inference.benchmark import time_calls
from keras_resnet.inference.classifier import Classifier
from keras_resnet.inference.runtimes import Runtime, open_runtime
from keras_resnet.progress import quiet, say
from keras_resnet.weights.cards import attach_card

ROUNDS = 8
ROUND_SECONDS = 0.1
BUSY = 2  # times its quickest, from which a timing of the original is not believed
ATTEMPTS = 3


class Int8Files:
    def __init__(self, original: Network, data: Dataset, card: Card, goal: Goal, folder: Path) -> None:
        self._original, self._data, self._card, self._goal, self._folder = original, data, card, goal, folder
        self._quickest = math.inf

    def file(self, name: str) -> Path:
        return self._folder / f"{name}.{self._goal.format}"

    def card_for(self, network: Network) -> Card:
        """The search compares networks without `unknown`, which is fitted last."""
        return replace(self._card, resize=network.rule, detector=None)

    def include_unknown(self) -> None:
        """From here on, the original's file is the one that the user would export."""
        if self._card.detector:
            attach_card(model := self._original.build(), self._card)
            self.original = self.write_model(model, "original with unknown")

    def write(self, network: Network, name: str, rough: bool = False) -> Path:
        attach_card(model := network.build(), self.card_for(network))
        return self.write_model(model, name, rough)

    def write_model(self, model: Any, name: str, rough: bool = False) -> Path:
        """As `export --int8` first tries it. A `rough` file is as fast and quicker to make, but inexact."""
        write = getattr(export, f"to_{self._goal.format}")
        pictures = Dataset(self._data.classes, {name: self._data.splits[name] for name in ("train", "val")})
        options: dict[str, Any] = {
            "check_pictures": FEWEST_PICTURES,
            "min_accuracy_kept": 0,
            "min_agreement": 0,
        }
        options |= {"integer_only": True} if self._goal.memory_kb else {}
        options |= {"calibration_pictures": FEWEST_PICTURES} if rough else {}
        with quiet():
            write(model, self.file(name), int8=pictures, **options)
        return self.file(name)

    @cached_property
    def original(self) -> Path:
        return (
            self.file("original")
            if self.file("original").exists()
            else self.write(self._original, "original")
        )

    def measure(self, file: Path) -> Measures:
        return replace(self._timed(file), arena_bytes=arena_bytes(file) if self._goal.memory_kb else None)

    def _timed(self, file: Path) -> Measures:
        runtimes = [open_runtime(one, self._goal.threads) for one in (self.original, file)]
        for _ in range(ATTEMPTS):
            turns = [[_milliseconds(one) for one in runtimes] for _ in range(ROUNDS)]
            # Other work on the machine only ever adds time.
            original, own = np.percentile(turns, 25, axis=0).tolist()
            self._quickest = min(self._quickest, original)
            if original < BUSY * self._quickest:
                return Measures(own, original / own, file.stat().st_size)
        # It hinders the longer call most, which would flatter the smaller file.
        say(
            "The machine is busy, so this speed-up is against the original's quickest timing, and may be low."
        )
        return Measures(own, self._quickest / own, file.stat().st_size)

    def scores(self, file: Path) -> dict[str, Any]:
        """On the pictures to choose by."""
        val = self._data.splits["val"]
        answers = self.answers(file, val)
        # TFLite's probabilities come in 256ths, so a floor keeps one rounded to zero from deciding.
        losses = val.task.losses(val.labels, answers, floor=1 / 512)
        return {"score": val.task.score(val.labels, answers), "loss": float(losses.mean())}

    def answers(self, file: Path, pictures: Split) -> np.ndarray:
        return Classifier(file).probabilities(iter(pictures.sources))


def _milliseconds(runtime: Runtime) -> float:
    assert runtime.size
    image = noise((1, *runtime.size, 3))
    return time_calls(lambda: runtime(image), ROUND_SECONDS).median_ms
