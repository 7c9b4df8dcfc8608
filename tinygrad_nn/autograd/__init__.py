"""The engine. Read `graph.py` first, then a file of `ops/`, then `tensor.py`."""

# These are built on Tensor, whose methods reach back to them through this package.
from . import assignment, backward, maths, numpy_protocol

__all__ = ["assignment", "backward", "maths", "numpy_protocol"]
