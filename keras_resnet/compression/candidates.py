"""Which networks, and which speed-ups, are worth training for."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from keras_resnet.compression.goal import Goal, Measures
from keras_resnet.compression.network import Network
from keras_resnet.compression.shapes import CUTS, sizes_for
from keras_resnet.compression.students import Parent, Student
from keras_resnet.progress import say

MARGIN = 1.15  # on the latency, so that the target also holds in the user's own, noisy timing
DETECTOR_ROOM = 1.05  # on the size, for the output `unknown`, which is fitted last
WASTEFUL = 1.5  # with this much time to spare, larger pictures are worth timing
SHRINK = 4  # unless a size is given, a speed-up of 2 or more also makes the file this many times smaller
CANDIDATES = 2  # from the likeliest parent, and one from any other
RUNGS = 4  # speed-ups to try where only the accuracy is given


def climb(holds_at: Callable[[float, float], bool], may_try: Callable[[float], bool]) -> None:
    """Double the speed-up until the accuracy gives way, then bisect.

    `holds_at` trains for a speed-up, within a share of the time that is left.
    """
    holds, fails = 1.0, math.inf
    for rung in range(RUNGS):
        speedup = max(2 * holds, 4) if fails == math.inf else math.sqrt(holds * fails)
        if rung and not may_try(speedup):
            say(f"The time is up after {rung} of {RUNGS} speed-ups.")
            return
        holds, fails = (speedup, fails) if holds_at(speedup, 1 / (RUNGS - rung)) else (holds, speedup)


@dataclass(frozen=True)
class Candidates:
    network: Network  # the original
    original: Measures
    parents: Sequence[Parent]
    timed: Callable[[Student], Measures]

    def meeting(self, goal: Goal) -> Iterator[Student]:
        """Each parent's gentlest cuts that meet the goal; failing that, the smallest network there is."""
        shrinks = not goal.size_mb and goal.time_to_spare(self.original) <= 1 / 2
        small = replace(goal, size_mb=self.original.bytes / SHRINK / 1e6) if shrinks else goal
        for aim in dict.fromkeys((small, goal)):
            found = None
            for rank, parent in enumerate(self.parents):
                fitting = (self._sized(Student(parent, cut), aim) for cut in CUTS)
                for found in islice(filter(None, fitting), 1 if rank else CANDIDATES):
                    yield found
                # On smaller pictures, the original wins a short trial by its head start, and ends worse.
                if found and found.size != self.network.rule.size:
                    break
            if found:
                return
        say("No cut is sure to meet the target, so the smallest network is trained.")
        least = Student(self.parents[0], CUTS[-1])
        yield replace(least, size=sizes_for(least.spec, self.network.rule.size)[-1])

    def _sized(self, student: Student, goal: Goal) -> Student | None:
        """At the largest picture size that meets the goal. Arithmetic suggests sizes, and timing decides."""
        most_bytes = (goal.size_mb or math.inf) * 1e6 / DETECTOR_ROOM
        if student.parameters > most_bytes:
            return None
        sizes = sizes_for(student.spec, self.network.rule.size)
        # Under two fifths of the size, a harsher cut usually does better, as long as there is one.
        sizes = [size for size in sizes if student.cut in CUTS[-3:] or 2.5 * size[0] > sizes[0][0]]
        options = [replace(student, size=size) for size in sizes]
        room = Student.whole(self.network).multiply_adds * goal.time_to_spare(self.original)
        best, least = None, 0
        while left := [one for one in options if least < one.multiply_adds <= room / MARGIN]:
            student = left[0]
            measures = self.timed(student)
            if measures.bytes > most_bytes:
                return None
            spare = goal.time_to_spare(measures)
            if MARGIN <= spare < WASTEFUL:
                return student
            if spare >= WASTEFUL:
                best, least = student, student.multiply_adds
            room = student.multiply_adds * spare
        return best
