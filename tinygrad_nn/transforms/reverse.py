"""Reverse mode as functions from a function to its derivative. They leave `.grad` alone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..autograd import ops, passes, trees
from ..autograd.tensor import Tensor
from .calls import Call, Function, Positions, call_on, like_arguments, matched


def _gradient(call: Call, argnums: Positions) -> Any:
    if not isinstance(call.output, Tensor) or call.output._value.size != 1:
        found = getattr(call.output, "shape", type(call.output).__name__)
        cure = "pass has_aux=True for a pair" if found == "tuple" else "reduce it with .sum()"
        raise ValueError(
            f"grad needs a function with a scalar result, but it returned {found}. Either {cure}, "
            "or use tn.jacobian"
        )
    found = call.pull([passes.seed_for(call.output, None)])
    return like_arguments(call, argnums, [*map(ops.conjugated, found)])


def value_and_grad(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives both the scalar `f(...)` and its gradient.

    With `has_aux`, `f` returns (value, aux), and this gives ((value, aux), gradient).
    """

    @functools.wraps(f, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = call_on(f, argnums, args, kwargs, has_aux, is_lean=True)
        gradient = _gradient(call, argnums)
        return call.returned((call.output, call.aux) if has_aux else call.output), gradient

    return both


def grad(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The gradient of the scalar function `f` with respect to the arguments at `argnums`.

    With `has_aux`, `f` returns (value, aux), and this gives (gradient, aux).
    """

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        call = call_on(f, argnums, args, kwargs, has_aux, is_lean=True)
        found = _gradient(call, argnums)
        return (found, call.returned(call.aux)) if has_aux else found

    return gradient


def vjp(f: Function, *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*primals)`, and a function from a cotangent v to vᵀJ, with one entry per primal.

    With complex numbers, that is the gradient of the real part of `vdot(v, f)`.
    """
    call = Call(f, primals, is_lean=True)

    def pullback(v: Any) -> Any:
        seeds = [*map(ops.conjugated, matched(v, call.output, "the cotangent"))]
        return trees.with_leaves(call.inputs, [*map(ops.conjugated, call.pull(seeds))])

    return call.returned(call.output), pullback
