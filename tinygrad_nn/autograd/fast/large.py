"""The quick form for large arrays: the compiler's kernels, where it is installed.

NumPy makes a pass over memory for each step of a formula, and a kernel makes one in all. Whether
a kernel runs depends on the arrays alone, and not on earlier calls, so a seed still gives one run.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numpy import ndarray

from .. import ops
from ..modes import current_mode
from ..op import Array, Op, Operand
from .registry import IS_ON, PLAIN_RULES, quick_forward, quick_rule
from .tools import LARGE
from .trimming import Dropped

_ARRAYS = (ndarray, Dropped)
_Result = TypeVar("_Result")


class Compiler:
    """The engine never imports the compiler, so the package fills these in. Each may give None."""

    kernels: Callable[[Callable[..., Any], Sequence[Any], Any], Array]
    prepare: Callable[[Callable[..., Any], Sequence[Any], Any, dict[int, int]], Any]
    fuse: Callable[[Callable[..., Any], Sequence[Any]], Any]
    multiply: Callable[[Array, Array, Array, Array], Array]


compiler = Compiler()


def fusable(formula: Callable[..., _Result]) -> Callable[..., _Result]:
    """Mark a formula of several ops, which on large tensors may then run as one.

    It keeps the laws of `in_one_pass`, and any results after its first are constants. Each value
    of an argument that is no tensor has its own code, so data has to come as tensors.
    """

    @functools.wraps(formula)
    def call(*args: Any) -> _Result:
        if current_mode().interpreter is None and IS_ON.get():
            for x in args:
                if isinstance(x, Operand) and x._value.size >= LARGE:
                    out = compiler.fuse(formula, args)
                    return formula(*args) if out is None else out
        return formula(*args)

    return call


def in_one_pass(formula: Callable[..., Any], operands: Sequence[Any], settings: Any = ()) -> Array:
    """`formula(*operands, *settings)` from a kernel, or None if there is none for it.

    Besides the laws of a rule, the formula may not branch on a length.
    """
    return compiler.kernels(formula, operands, settings) if IS_ON.get() else None


def by_kernel(op: Op, *args: Any, otherwise: Any = None) -> Array:
    """What an op gives, from a kernel if an input is large and there is one."""
    count, out = _operand_count(op), None
    if any(type(x) is ndarray and x.size >= LARGE for x in args[:count]):
        out = in_one_pass(op.definition if op.composite else op, args[:count], args[count:])
    return (otherwise or op.definition)(*args) if out is None else out


def share_by_kernel(op: Op, *args: Any, position: int = 0, otherwise: Any = None) -> Array:
    """The same for one of its rules."""
    is_large = type(args[2]) in _ARRAYS and args[2].size >= LARGE
    share = share_in_one_pass(op, position, args) if is_large else None
    return (otherwise or PLAIN_RULES[op][position])(*args) if share is None else share


def share_in_one_pass(op: Op, position: int, args: Sequence[Any]) -> Array:
    """What a plain rule gives, from a kernel, or None."""
    count = 2 + _operand_count(op)
    operands = [0.0 if type(x) is Dropped else x for x in args[:count]]
    return in_one_pass(PLAIN_RULES[op][position], operands, args[count:])


def _operand_count(op: Op) -> int:
    """A squared error's scale depends on the shapes, so it is no setting of the kernel's."""
    return len(op.rules) + (op is ops.squared_error)


def _forward(op: Op) -> None:
    small = op.forward

    @quick_forward(op)
    def forward(*args: Any) -> Array:
        is_large = type(a := args[0]) is ndarray and a.size >= LARGE
        return by_kernel(op, *args, otherwise=small) if is_large else small(*args)


def _rule(op: Op, position: int) -> None:
    small = op.rules[position]

    @quick_rule(op, position)
    def rule(*args: Any) -> Array:
        if type(a := args[2]) in _ARRAYS and a.size >= LARGE:
            return share_by_kernel(op, *args, position=position, otherwise=small)
        return small(*args)


def register() -> None:
    """Put a kernel before each form that takes NumPy several passes, or one slow one.

    The commonest ops ask for theirs by themselves, which saves small arrays a call.
    """
    both = """
        leaky_relu softplus elu gate normal_cdf logaddexp where logistic_loss log_loss huber
        multiply_add max min cumsum length logsumexp softmax log_softmax standardize
        logit gammaln digamma trigamma erf erfc erfcx log_ndtr normal_hazard
    """
    for name in [*both.split(), "prod", "cumprod"]:
        _forward(ops.OPS[name])
    for name in [*both.split(), "maximum", "minimum", "abs", "hypot"]:
        for position, rule in enumerate(ops.OPS[name].rules):
            if rule is not None:
                _rule(ops.OPS[name], position)
