"""Quick forms of + - * and /, for arrays that are worth several cores.

NumPy's one pass is as good as a kernel's, but it has one core. Between two kernels it would pull
every other core's part of an array over, which can take longer than the arithmetic.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from .. import ops
from ..op import Array, Op
from .large import in_one_pass, share_in_one_pass
from .registry import quick_forward, quick_rule
from .tools import LARGE, ON_ONE_CORE


def _with_doubt(a: Array, b: Array, op: Op) -> tuple[Array, Array]:
    """The result, and a number that is 0 unless part of it is infinite or NaN."""
    out = op(a, b)
    return out, ops.sum(out - out, tuple(range(out.ndim)), False)


def _need_no_copy(*operands: Any) -> bool:
    return all(x.flags.c_contiguous for x in operands if type(x) is ndarray and x.size >= LARGE)


def _forward(op: Op) -> None:
    plain = op.definition

    @quick_forward(op)
    def forward(a: Any, b: Any) -> Array:
        if (type(a) is ndarray and a.size > ON_ONE_CORE) or (
            type(b) is ndarray and b.size > ON_ONE_CORE
        ):
            # Native code gives no warnings, so NumPy does whatever might call for one.
            is_suited = np.geterr()["under"] == "ignore" and _need_no_copy(a, b)
            found = is_suited and in_one_pass(_with_doubt, (a, b), (op,))
            if found and found[1] == 0:
                return found[0]
        return plain(a, b)


def _rule(op: Op, position: int) -> None:
    small = op.rules[position]

    @quick_rule(op, position)
    def rule(g: Array, out: Array, a: Array, b: Array) -> Array:
        if type(g) is ndarray and g.size > ON_ONE_CORE and _need_no_copy(g, a, b):
            share = share_in_one_pass(op, position, (g, out, a, b))
            if share is not None:
                return share
        return small(g, out, a, b)


def register() -> None:
    """Put a kernel before each forward, and each rule that does more than hand `g` on."""
    rules = {ops.add: (), ops.subtract: (1,), ops.multiply: (0, 1), ops.divide: (0, 1)}
    for op, positions in rules.items():
        _forward(op)
        for position in positions:
            _rule(op, position)
