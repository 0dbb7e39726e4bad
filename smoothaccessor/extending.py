"""What a custom smoother needs. See "Adding a smoother" in the manual."""

from .smoothers.base import Fit, Kind, Selection, Smoother
from .smoothers.batch import Batch, Points, Predictor
from .smoothers.criteria import Candidates
from .smoothers.selection import Tunable

__all__ = ["Batch", "Candidates", "Fit", "Kind", "Points", "Predictor", "Selection", "Smoother", "Tunable"]
