"""Ops with several results. They leave one node, and `ops.result` then picks out each."""

from __future__ import annotations

from . import ops
from .tensor import Tensor, apply, wrap


def results_of(bundle: Tensor) -> ops.Results:
    """A tensor for each of the results that `apply` gave as one. Integers have no gradient."""
    return ops.Results(
        apply(ops.result, bundle if part.dtype.kind in "fc" else wrap(bundle._value), k)
        for k, part in enumerate(bundle._value)
    )
