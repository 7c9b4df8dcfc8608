"""The quick form for large arrays: the compiler's kernels, where it is installed.

NumPy makes a pass over memory for each step of a formula, and a kernel makes one in all. Whether
a kernel runs depends on the arrays alone, and not on earlier calls, so a seed still gives one run.
"""

from collections.abc import Callable, Sequence
from typing import Any

from numpy import ndarray

from .. import ops
from ..op import Array, Op
from .registry import IS_ON, PLAIN_RULES, quick_forward, quick_rule
from .tools import LARGE
from .trimming import Dropped

_ARRAYS = (ndarray, Dropped)


def kernels(formula: Callable[..., Any], operands: Sequence[Any], settings: Any) -> Array:
    """The engine never imports the compiler, so the package puts the real one here."""


def in_one_pass(formula: Callable[..., Any], operands: Sequence[Any], settings: Any = ()) -> Array:
    """`formula(*operands, *settings)` from a kernel, or None if there is none for it.

    Besides the laws of a rule, the formula may not branch on a length.
    """
    return kernels(formula, operands, settings) if IS_ON.get() else None


def _forward(op: Op, operands: int = 0) -> None:
    small, count = op.forward, operands or len(op.rules)
    formula = op.definition if op.composite else op

    @quick_forward(op)
    def forward(*args: Any) -> Array:
        if type(a := args[0]) is not ndarray or a.size < LARGE:
            return small(*args)
        out = in_one_pass(formula, args[:count], args[count:])
        return small(*args) if out is None else out


def _rule(op: Op, position: int, operands: int = 0) -> None:
    small, count = op.rules[position], 2 + (operands or len(op.rules))
    formula = PLAIN_RULES.get(op, op.rules)[position]

    @quick_rule(op, position)
    def rule(*args: Any) -> Array:
        if type(a := args[2]) not in _ARRAYS or a.size < LARGE:
            return small(*args)
        operands = [0.0 if type(x) is Dropped else x for x in args[:count]]
        share = in_one_pass(formula, operands, args[count:])
        return small(*args) if share is None else share


def register() -> None:
    """Put a kernel before each form that takes NumPy several passes, or one slow one."""
    both = """
        sigmoid relu leaky_relu softplus elu gate normal_cdf logaddexp where logistic_loss log_loss
        huber max min cumsum length logsumexp softmax log_softmax standardize
        logit gammaln digamma trigamma erf erfc erfcx log_ndtr normal_hazard
    """
    for name in [*both.split(), "prod", "through_tanh", "tanh_bend"]:
        _forward(ops.OPS[name])
    _forward(ops.squared_error, 3)  # its scale depends on the shapes, so it is an operand too
    for position in (0, 1):
        _rule(ops.squared_error, position, 3)
    for name in [*both.split(), "maximum", "minimum", "abs"]:
        for position, rule in enumerate(ops.OPS[name].rules):
            if rule is not None:
                _rule(ops.OPS[name], position)
