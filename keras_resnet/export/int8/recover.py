"""Ever more careful int8 graphs, to be tried until one is accurate enough."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keras_resnet.card import Card
from keras_resnet.export.graph.execute import Executor
from keras_resnet.export.graph.nodes import Graph
from keras_resnet.export.int8.calibrate import BATCH, calibrate
from keras_resnet.export.int8.quantise import Quantised, has_own_range, quantise
from keras_resnet.progress import track

# The strength of equalisation, and the caution against clipping.
USUAL = (1.0, 10.0)
OTHERS = ((1.0, 1.0), (1.0, 300.0), (0.5, 10.0))
_SQUASHING = ("Softmax", "Sigmoid")
FLOAT_SHARES = (0.04, 0.12, 0.25, 0.5)  # with more in float, the file would be int8 only in name


@dataclass(frozen=True)
class Attempt:
    graph: Graph
    method: str
    float_tensors: tuple[str, ...] = ()


class Quantiser:
    """Chooses by the calibration pictures alone, and does each piece of work once for all formats."""

    def __init__(self, graph: Graph, images: np.ndarray, card: Card, symmetric: bool = False) -> None:
        self._symmetric = symmetric
        self._graph, self._images, self._card = graph, images, card
        self._statistics = calibrate(graph, images)
        self._usual = quantise(graph, self._statistics, *USUAL, symmetric)

    def integer_attempts(self) -> Iterator[Attempt]:
        """For a device without floats."""
        return self._by_ranges(())

    def _by_ranges(self, in_float: Collection[str]) -> Iterator[Attempt]:
        yield Attempt(self._usual.with_float_tensors(in_float), "the usual ranges")
        if self._best is not self._usual:
            yield Attempt(self._best.with_float_tensors(in_float), "searched ranges")

    def attempts(self, float_scores: bool) -> Iterator[Attempt]:
        """`float_scores` leaves a softmax in float. Other outputs always are."""
        end, *_ = self._graph.outputs.values()
        last = self._graph.before_reshapes(end)
        # Eight bits name the best class, but cost an amount its precision, and unlikely tags their order.
        scores = [last.name] if float_scores or last.op != "Softmax" else []
        # TFLite's converter rounds all that follows a rounded input, so a sigmoid's layer reads floats too.
        while scores and last.op in (*_SQUASHING, "dense"):
            before, last = last, self._graph.before_reshapes(last.sources[0])
            scores.append(last.name)
            if before.op != "Sigmoid":
                break
        yield from self._by_ranges(scores)
        ranked = [name for name in self._by_sensitivity if name not in scores]
        for count in sorted({int(np.ceil(share * len(ranked))) for share in FLOAT_SHARES}):
            method = f"the {count} most sensitive of {len(ranked)} tensors in float"
            yield Attempt(
                self._best.with_float_tensors([*scores, *ranked[:count]]), method, tuple(ranked[:count])
            )

    @cached_property
    def _best(self) -> Quantised:
        images = self._images[: 4 * BATCH]
        expected = _outputs(self._graph, images)
        others = (quantise(self._graph, self._statistics, *settings, self._symmetric) for settings in OTHERS)
        return min(
            (self._usual, *others), key=lambda choice: self._distance(choice.rounded, images, expected)
        )

    @cached_property
    def _by_sensitivity(self) -> list[str]:
        """Tensors by the harm done when each is the only one in int8, worst first."""
        images = self._images[: 2 * BATCH]
        expected = _outputs(self._graph, images)
        names = {node.name: None for node in self._graph.first_only().nodes.values() if has_own_range(node)}
        harm = {
            name: self._distance(self._best.with_float_tensors(names.keys() - {name}), images, expected)
            for name in track(names, "Finding sensitive layers")
        }
        return sorted(harm, key=lambda name: -harm[name])

    def _distance(self, graph: Graph, images: np.ndarray, expected: np.ndarray) -> float:
        return self._card.task.distance(self._card.read(_outputs(graph, images)), self._card.read(expected))


def _outputs(graph: Graph, images: np.ndarray) -> np.ndarray:
    executor = Executor(graph.first_only())
    batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
    return np.concatenate([scores for batch in batches for scores in executor(batch).values()])
