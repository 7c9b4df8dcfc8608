"""Values for the ops that are traced in a loop or after one, where only shapes and dtypes are true.

A branch is traced even if it is not taken, and a loop's results are not worked out. So an op that
fails on the values at hand is tried on harmless ones, and the program checks the real ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...autograd import ops
from ...autograd.op import Array, Op


def harmless(op: Op, position: int, value: Array) -> Array:
    """A value of the same shape and dtype, which an op is unlikely to refuse."""
    if value.dtype.kind not in "fc" or (op is ops.require and position == 0):
        filling: Any = op is ops.require
    else:
        is_matrix = op.on_matrices and value.ndim >= 2
        filling = np.eye(*value.shape[-2:]) if is_matrix else 0.5
    return np.broadcast_to(filling, value.shape).astype(value.dtype)[()]
