"""Sixteen floats that compiled code treats as one number.

A step of the filter is a chain of dependent operations, so its speed comes from running many filters side by
side. A `Lanes` value is an LLVM vector, which stays in SIMD registers on any processor, and the formulas that
use it read as if they were scalar. Lanes rest in the last axis of an array.
"""

from typing import Any

from .compiled import instruction

LANES = 16
Lanes = Any
"""`LANES` floats. Arithmetic mixes them with plain numbers."""

spread = instruction("spread")
load = instruction("load")
store = instruction("store")
if_less = instruction("if_less")
split_exponent = instruction("split_exponent")
add_four = instruction("add_four")
