"""Matrix products that leave BLAS's threads asleep.

Once woken, those spin for a tenth of a second, and would take from LLVM the cores that it needs
just after a trace.
"""

from __future__ import annotations

import math

import numpy as np

from ...autograd import ops
from ...autograd.fast.tools import ON_ONE_CORE
from ...autograd.op import Array

_MOST_WORK = 2**28  # multiplications in one trace; past this, BLAS's threads repay their cost
_DEEPEST = 2**12  # a longer sum would leave blocks too small to be quick


class QuietProducts:
    """The products of one trace."""

    def __init__(self) -> None:
        self._work = 0

    def __call__(self, a: Array, b: Array) -> Array:
        """a @ b, or None if it should be found in the usual way."""
        if not (np.ndim(a) == 2 == np.ndim(b) and a.shape[1] == len(b) <= _DEEPEST):
            return None
        if (work := a.size * b.shape[1]) <= ON_ONE_CORE:
            return None
        self._work += work
        if self._work > _MOST_WORK:
            return None
        side = math.isqrt(ON_ONE_CORE // len(b))
        rows = [a[start : start + side] for start in range(0, len(a), side)]
        columns = [b[:, start : start + side] for start in range(0, b.shape[1], side)]
        return np.block([[ops.matmul.forward(x, y) for y in columns] for x in rows])
