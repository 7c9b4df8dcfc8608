"""Quick forms of the ops that NumPy does in one pass, for arrays that are worth several cores.

That pass is as good as a kernel's, but it has one core. Between two kernels it would pull every
other core's part of an array over, which can take longer than the arithmetic.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.introspect import opt_func_info

from .. import ops
from ..op import Array, Op
from .large import in_one_pass, share_in_one_pass
from .registry import PLAIN_RULES, quick_forward, quick_rule
from .tools import LARGE, ON_ONE_CORE

# A kernel multiplies these out. NumPy calls `pow` for each element, so smaller arrays gain too.
_WHOLE_POWERS = (-4, -3, -2, 3, 4, 5, 6, 7, 8)
_SIMPLE_POWERS = (-1, 0, 0.5, 1, 2)  # for which NumPy has a quick pass of its own


def _with_doubt(*given: Any) -> tuple[Array, Array]:
    """The last argument's result on the others, and a number that is 0 if all of it is finite."""
    out = given[-1](*given[:-1])
    return out, ops.sum(out - out, tuple(range(out.ndim)), False)


def _need_no_copy(*operands: Any) -> bool:
    return all(x.flags.c_contiguous for x in operands if type(x) is ndarray and x.size >= LARGE)


def _by_kernel(op: Op, operands: Sequence[Any], *settings: Any) -> Array:
    """Native code gives no warnings, so NumPy does whatever might call for one."""
    is_suited = np.geterr()["under"] == "ignore" and _need_no_copy(*operands)
    found = is_suited and in_one_pass(_with_doubt, operands, (*settings, op))
    return found[0] if found and found[1] == 0 else op.definition(*operands, *settings)


def _forward_of_one(op: Op) -> None:
    plain = op.definition

    @quick_forward(op)
    def forward(a: Any) -> Array:
        return _by_kernel(op, (a,)) if type(a) is ndarray and a.size > ON_ONE_CORE else plain(a)


def _forward_of_two(op: Op) -> None:
    plain = op.definition

    @quick_forward(op)
    def forward(a: Any, b: Any) -> Array:
        if (type(a) is ndarray and a.size > ON_ONE_CORE) or (
            type(b) is ndarray and b.size > ON_ONE_CORE
        ):
            return _by_kernel(op, (a, b))
        return plain(a, b)


def _rule(op: Op, position: int) -> None:
    small = op.rules[position]

    @quick_rule(op, position)
    def rule(g: Array, out: Array, a: Array, b: Array = None) -> Array:  # *args would be slower
        if type(g) is ndarray and g.size > ON_ONE_CORE and _need_no_copy(g, a, b):
            share = share_in_one_pass(op, position, (g, out, a) if b is None else (g, out, a, b))
            if share is not None:
                return share
        return small(g, out, a) if b is None else small(g, out, a, b)


def _is_whole_power(a: Any, b: Any) -> bool:
    return type(a) is ndarray and a.size >= LARGE and type(b) in (int, float) and b in _WHOLE_POWERS


def _is_general_power(a: Any, b: Any) -> bool:
    """In float64, a kernel would call `pow` for each element."""
    if not ((type(a) is ndarray and a.size >= LARGE) or (type(b) is ndarray and b.size >= LARGE)):
        return False
    return np.result_type(a, b) == np.float32 and (np.size(b) != 1 or b not in _SIMPLE_POWERS)


@functools.cache
def _numpy_has_vector_power() -> bool:
    """It has with AVX-512, and that is quicker than a kernel."""
    loops = opt_func_info("^power$", "float32").get("power", {}).values()
    return any(not loop["current"].startswith("baseline") for loop in loops)


@quick_forward(ops.power)
def _power(a: Any, b: Any) -> Array:
    if _is_whole_power(a, b):
        return _by_kernel(ops.power, (a,), b)
    is_quicker = _is_general_power(a, b) and not _numpy_has_vector_power()
    return _by_kernel(ops.power, (a, b)) if is_quicker else a**b


@quick_rule(ops.power)
def _power_by_base(g: Array, out: Array, a: Array, b: Array) -> Array:
    plain, share = PLAIN_RULES[ops.power][0], None
    if type(g) is ndarray and g.size >= LARGE:
        if _is_whole_power(a, b):
            share = in_one_pass(plain, (g, 0.0, a), (b,))
        elif _is_general_power(a, b):
            share = in_one_pass(plain, (g, 0.0, a, b))
    return plain(g, out, a, b) if share is None else share


def register() -> None:
    """Put a kernel before each forward, and each rule that does more than hand `g` on."""
    rules = {ops.add: (), ops.subtract: (1,), ops.multiply: (0, 1), ops.divide: (0, 1)}
    for op, positions in rules.items():
        _forward_of_two(op)
        for position in positions:
            _rule(op, position)
    for op in (ops.negative, ops.sqrt, ops.exp, ops.log, ops.sin, ops.cos):
        _forward_of_one(op)
        _rule(op, 0)
    _forward_of_one(ops.absolute)
    _rule(ops.power, 1)
