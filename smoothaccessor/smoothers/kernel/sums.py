"""The choice among the fast ways to add up windows, and the cutting of queries into parts for threads."""

import math
from dataclasses import dataclass

import numpy as np

from ..batch import Floats, Points
from ..threads import parallel_map, spans
from .convolution import convolve, grid_steps, suits_grids
from .gauss_transform import Sources, compress, transform
from .normal_equations import Answers, Task
from .running_sums import sweep
from .shapes import GAUSSIAN
from .weighting import Rows
from .windows import Fixed, Nearest, Windows, find_windows

_QUERIES_PER_TASK = (1 << 15, 1 << 21)
_UNWANTED = np.empty(0), np.empty((0, 4))


@dataclass(frozen=True, eq=False)
class Summer:
    """Rows, prepared for whichever method suits their windows."""

    rows: Rows
    levels: Floats
    width: Fixed | Nearest
    steps: Floats | None = None
    """The steps of the even grids, if the rows lie on some."""
    sources: Sources | None = None
    """For a Gaussian that nothing cuts short."""

    @classmethod
    def prepare(cls, rows: Rows, levels: Floats, width: Fixed | Nearest, kernel: int) -> "Summer":
        if isinstance(width, Nearest):
            return cls(rows, levels, width)
        is_whole_gaussian = kernel == GAUSSIAN and not width.causal and width.period == math.inf
        sources = compress(rows, width.bandwidths) if is_whole_gaussian else None
        return cls(rows, levels, width, grid_steps(rows, width, kernel), sources)

    def answer(
        self,
        points: Points,
        task: Task,
        windows: Windows | None = None,
        *,
        with_leverages: bool = False,
        noise: Floats | None = None,
    ) -> Answers:
        """Return the answers, with NaN for a value that the sums cannot vouch for.

        Given `noise`, each row's squared weight times its variance, the values are the fit's variances.
        """
        size = len(points.x)
        values, leverages = np.empty(size), np.empty(size) if with_leverages else _UNWANTED[0]
        noisy = None
        if noise is not None:
            noisy = self.prepare(self.rows._replace(w=noise, wy=noise), self.levels, self.width, task.kernel)

        def answer_part(part: slice) -> None:
            own = points if part.stop - part.start == size else _cut(points, part)
            own_windows = windows if windows is None or own is points else windows.take(part)
            polynomials = _UNWANTED[1] if noisy is None else np.empty((len(own.x), 4))
            answers = Answers(values[part], leverages[part], polynomials)
            self._fill(own, task, own_windows, answers)
            if noisy is not None:
                noisy._fill(own, task._replace(squared=True), own_windows, answers)

        parallel_map(answer_part, spans(size, self._part_size(size)))
        return Answers(values, leverages, _UNWANTED[1])

    def _fill(self, points: Points, task: Task, windows: Windows | None, answers: Answers) -> None:
        rows, levels, width = self.rows, self.levels, self.width
        if isinstance(width, Fixed) and self.steps is not None and suits_grids(rows, self.steps, points):
            convolve(rows, self.steps, width, levels, points, task, answers)
        elif isinstance(width, Fixed) and self.sources is not None:
            transform(self.sources, width.bandwidths, levels, points, task, answers)
        else:
            sweep(
                rows, windows or find_windows(rows, points, width, task.kernel), levels, points, task, answers
            )

    def _part_size(self, size: int) -> int:
        """Running sums begin a part by adding up a whole window, so it should hold a fair share of one."""
        minimum, maximum = _QUERIES_PER_TASK
        if size <= minimum or self.sources is not None or self.steps is not None:
            return 4 * minimum
        return min(max(minimum, int(self.width.typical_sizes(self.rows).max()) // 3), maximum)


def _cut(points: Points, part: slice) -> Points:
    return Points(points.x[part], np.minimum(np.maximum(points.offsets, part.start), part.stop) - part.start)
