"""The engine. Read `graph.py` first, then a file of `ops/`, then `tensor.py`."""

import numpy as np

# These are built on Tensor, whose methods reach back to them through this package.
from . import assignment, backward

__all__ = ["assignment", "backward"]

# Each step frees its whole graph. glibc hands that memory back to the system, and pays for it
# again page by page, until it has once seen a block this large come and go.
np.empty(2**24, np.uint8)
