"""Find the series that repeat the one before, as the pixels of a cube do, so that they can share its work."""

import numpy as np

from .batch import Flags, Floats, Ints, frozen
from .compiled import compiled


def repeats(offsets: Ints, *arrays: Floats, among: Flags | None = None) -> Flags:
    """Mark the series that equal the one before in each of the arrays."""
    marks = np.ones(len(offsets) - 1, bool) if among is None else among.copy()
    marks[0] = False
    if len(marks) > 1:
        for values in arrays:
            _unmark_different(frozen(values), frozen(offsets), marks)
    return frozen(marks)


@compiled
def _unmark_different(values: Floats, offsets: Ints, marks: Flags) -> None:
    for series in range(1, len(marks)):
        if marks[series]:
            before = values[offsets[series - 1] : offsets[series]]
            own = values[offsets[series] : offsets[series + 1]]
            differences = abs(len(own) - len(before))
            if differences == 0:
                for row in range(len(own)):
                    differences += own[row] != before[row]
            marks[series] = differences == 0
