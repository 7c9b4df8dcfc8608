"""Guessing what share of each array is not 0, so that a product may skip the rest.

A guess can change how a sum is rounded. So it rests on the ops and on whole datasets, and never on
the weights or the batch of the call that happened to be traced.
"""

from __future__ import annotations

from typing import Any

from ...autograd import ops
from ...transforms.trace import Trace, Var, all_steps

_RECTIFIED = 0.7  # half at first, and mostly less once trained, but a net that overfits has more
_KEEPING_ZEROS = frozenset((ops.transpose, ops.reshape, ops.astype, ops.getitem, ops.divide))


def densities(trace: Trace) -> dict[Any, float]:
    """The share for each array of which anything is known."""
    found: dict[Any, float] = {x: x.density for x, _, _ in trace.call_arrays if x and x.density}
    gates: set[Any] = set()  # what a relu was given, and the masks that its rule makes of that
    for op, arguments, out in all_steps(trace.steps):
        if op is ops.relu:
            gates.add(arguments[0])
            found[out] = _RECTIFIED
        elif op is ops.greater and arguments[0] in gates:
            gates.add(out)
        elif op is ops.where and arguments[0] in gates and type(arguments[2]) is not Var:
            found[out] = _RECTIFIED if arguments[2] == 0 else 1
        elif op is ops.multiply:
            found[out] = min(found.get(x, 1) for x in arguments)
        elif op in _KEEPING_ZEROS:
            found[out] = found.get(arguments[0], 1)
    return found
