"""What a trace learns about an array from which batches are drawn."""

from __future__ import annotations

import numpy as np

from ...autograd.tensor import Tensor
from ...transforms.trace import Var

_SAMPLED_ROWS = 32


def note_density(data: Tensor, var: Var, picks: Var) -> None:
    """Measure the share that is not 0, in a few rows. An empty row may be yet to be filled."""
    if var.density is None and data.ndim > 1 and len(data) > picks.size > 1:
        rows = [] if data.requires_grad else data._value[:: len(data) // _SAMPLED_ROWS + 1]
        shares = [count / row.size for row in rows if (count := np.count_nonzero(row))]
        var.density = float(np.mean(shares or 1))
