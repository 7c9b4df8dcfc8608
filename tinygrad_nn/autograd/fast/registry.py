"""Putting a quicker form in the place of an op's forward function, or of one of its rules.

A quick forward sees only arrays and numbers; a quick rule may see tensors too. For a case that it
does not cover, each calls the plain form.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import itemgetter
from types import ModuleType
from typing import Any, TypeVar

from ..op import OPS, Op
from .tools import STRICT

_Form = TypeVar("_Form", bound=Callable[..., Any])
PLAIN_RULES: dict[Op, tuple[Any, ...]] = {}
PLAIN_FUNCTIONS: dict[Any, Callable[..., Any]] = {}
ONE_OP_RULES: dict[tuple[Op, int], tuple[Op, Callable[..., Any]]] = {}
_HOMES: dict[Any, ModuleType] = {}
IS_ON = ContextVar("kernels", default=True)  # those for large arrays; not while the compiler traces


def quick_forward(op: Op) -> Callable[[_Form], _Form]:
    """A decorator for a function that gives what `op.definition` gives, up to rounding."""

    def register(form: _Form) -> _Form:
        op.forward = form
        return form

    return register


def unless_extreme(op: Op) -> Callable[[_Form], _Form]:
    """`quick_forward`, for a form that is right in float32 and float64 unless NumPy would warn.

    The processor notes an overflow or a new NaN as it goes, so this test takes no pass of its own.
    """

    def register(form: _Form) -> _Form:
        def forward(a: Any, *others: Any) -> Any:
            try:
                if a.itemsize > 2:
                    return STRICT.copy().run(form, a, *others)
            except FloatingPointError:
                pass
            return op.definition(a, *others)

        if sys.platform != "emscripten":  # WebAssembly takes no such notes
            op.forward = forward
        return form

    return register


def quick_rule(op: Op, position: int = 0) -> Callable[[_Form], _Form]:
    """A decorator for a function that gives the share that `PLAIN_RULES[op][position]` gives."""

    def register(form: _Form) -> _Form:
        PLAIN_RULES.setdefault(op, op.rules)
        op.rules = (*op.rules[:position], form, *op.rules[position + 1 :])
        return form

    return register


def rule_is_one_op(op: Op, position: int, single: Op, *places: int) -> None:
    """Note that a rule gives `single` of those of its arguments, (g, out, *inputs), at `places`."""
    ONE_OP_RULES[op, position] = single, itemgetter(*places)


def quick_function(module: ModuleType) -> Callable[[_Form], _Form]:
    """A decorator for a function that gives what the module's own of that name gives."""

    def register(form: _Form) -> _Form:
        PLAIN_FUNCTIONS[form] = getattr(module, form.__name__)
        _HOMES[form] = module
        setattr(module, form.__name__, form)
        return form

    return register


@contextmanager
def plain_forms() -> Iterator[None]:
    """Turn every quick form off for a block, on all threads, to compare the results."""
    quick = {op: (op.forward, op.rules) for op in OPS.values()}
    token = IS_ON.set(False)
    try:
        for op in quick:
            op.forward, op.rules = op.definition, PLAIN_RULES.get(op, op.rules)
        for form, module in _HOMES.items():
            setattr(module, form.__name__, PLAIN_FUNCTIONS[form])
        yield
    finally:
        IS_ON.reset(token)
        for op, (forward, rules) in quick.items():
            op.forward, op.rules = forward, rules
        for form, module in _HOMES.items():
            setattr(module, form.__name__, form)
