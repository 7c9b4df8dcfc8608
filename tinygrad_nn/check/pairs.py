"""To the checks, a complex number is two real ones, along a last axis."""

from __future__ import annotations

import numpy as np

from ..autograd import ops
from ..autograd.op import Array


def as_pairs(value: Array) -> Array:
    """An array or a tensor with only real elements."""
    return np.stack([value.real, value.imag], -1) if ops.is_complex(value) else value


def from_pairs(value: Array, like: Array) -> Array:
    """Undo `as_pairs(like)`, for an array."""
    return ops.from_parts(value[..., 0], value[..., 1]) if ops.is_complex(like) else value
