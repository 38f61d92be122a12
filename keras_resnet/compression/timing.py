"""A file's latency, from all the times that it has been run in turns with the original's."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from keras_resnet.data.fingerprints import digest
from keras_resnet.data.images import noise
from keras_resnet.inference.benchmark import time_calls
from keras_resnet.inference.runtimes import Runtime, open_runtime
from keras_resnet.progress import say

TURNS, TURN_SECONDS = 8, 0.1
BUSY = 2  # times its quickest, from which a timing of the original is not believed
SITTINGS = 3  # at most, while the machine is busy


class Stopwatch:
    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self._turns: dict[tuple[str, ...], list[list[float]]] = defaultdict(list)  # by the files' content
        self._quickest = math.inf

    def latency(self, file: Path, original: Path) -> tuple[float, float]:
        """Time both again, and give the file's milliseconds and its speed-up from all their turns so far."""
        pair = original, file
        runtimes, turns = [open_runtime(one, self._threads) for one in pair], self._turns[*map(digest, pair)]
        for _ in range(SITTINGS):
            turns += [[milliseconds(one) for one in runtimes] for _ in range(TURNS)]
            # Other work on the machine only ever adds time.
            theirs, own = np.percentile(turns, 25, axis=0, method="lower").tolist()
            self._quickest = min(self._quickest, theirs)
            if theirs < BUSY * self._quickest:
                return own, theirs / own
        # It hinders the longer call most, which would flatter the smaller file.
        say(
            "The machine is busy, so this speed-up is against the original's quickest timing, and may be low."
        )
        return own, self._quickest / own


def milliseconds(runtime: Runtime) -> float:
    assert runtime.size
    image = noise((1, *runtime.size, 3))
    return time_calls(lambda: runtime(image), TURN_SECONDS).median_ms
