"""Hands SciPy arrays, so that its solvers take functions that return tensors.

SciPy brings in what a callback returned with `np.atleast_1d` or `np.atleast_2d`, and counts on
getting an array. A user who makes the same call counts on a tensor. Only the caller tells the two
apart.
"""

from types import FrameType
from typing import Any

from ..autograd import trees
from ..autograd.data import HiddenValueError
from ..autograd.modes import current_mode
from ..autograd.tensor import Tensor


def is_scipy(caller: FrameType) -> bool:
    """Whether this is SciPy's own code."""
    return str(caller.f_globals.get("__name__")).startswith("scipy.")


def as_arrays(arguments: Any) -> Any:
    """`arguments` with a copy for each tensor. A gradient that would be lost raises."""

    def bare(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        if leaf.requires_grad and current_mode().recording:
            raise HiddenValueError(
                "SciPy would drop this tensor's gradient. If the function that it calls reads a "
                "model's parameters, and no gradient should flow, call SciPy under tn.no_grad()"
            )
        return leaf.numpy()

    return trees.map_leaves(bare, arguments)
