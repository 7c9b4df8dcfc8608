"""What an op is: a NumPy forward function and one gradient rule per input.

A rule is `rule(g, out, *inputs)`. Given `g`, the gradient of the final result with respect to
the op's output, it returns the gradient with respect to one input. Rules use only operators,
methods, NumPy functions and other ops, and never branch on a value. So one rule serves raw
arrays (the fast first-order pass) and tensors (higher derivatives, compiling).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Array: TypeAlias = Any  # an ndarray, a NumPy or Python scalar, or a tensor standing in for one
Shape: TypeAlias = tuple[int, ...]
Rule: TypeAlias = Callable[..., Array]

OPS: dict[str, Op] = {}


class Operand:
    """Base class of values that record the ops applied to them."""

    __slots__ = ()

    def _apply(self, op: Op, args: tuple[Any, ...]) -> Any:
        raise NotImplementedError


class Op:
    """A primitive operation, callable on arrays and on tensors.

    The first `len(vjps)` arguments are data, and a rule of None marks one that has no gradient.
    Later arguments are settings, such as an axis.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Array],
        *vjps: Rule | None,
        elementwise: bool = False,
        by_lane: bool = False,
        moves: bool = False,
        selects: bool = False,
        composite: bool = False,
        variadic: bool = False,
        effect: bool = False,
        exact: tuple[int, ...] = (),
    ) -> None:
        self.name = name
        self.forward = forward
        self.vjps: tuple[Any, ...] = vjps
        self.differentiable = any(vjps)
        self.elementwise = elementwise  # each output element depends on the inputs at its index
        self.by_lane = by_lane  # takes (a, axes), and treats each lane (a row, say) on its own
        self.moves = moves or selects  # only rearranges, repeats or adds up elements
        self.selects = selects  # may leave some elements out
        self.composite = composite  # forward obeys the laws of a rule, so it can be traced
        self.variadic = variadic  # one rule, (g, position, inputs), serves any number of inputs
        self.effect = effect  # draws random numbers or raises, so it runs even if unused
        self.is_built_in = False  # a user's op may have the name of one that is
        # The inputs whose rules give their own shape and dtype, with no broadcast to undo.
        self.exact = exact if len(vjps) > 1 or variadic else (0,)

    def __call__(self, *args: Any) -> Array:
        for arg in args:
            if isinstance(arg, Operand):
                return arg._apply(self, args)
        return self.forward(*args)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def declare(name: str, forward: Callable[..., Array], *vjps: Rule | None, **traits: Any) -> Op:
    """Make a built-in op. The table lists the first of each name; others are forms of it."""
    op = Op(name, forward, *vjps, **traits)
    op.is_built_in = True
    OPS.setdefault(name, op)
    return op


def elementwise(name: str, forward: Callable[..., Array], *vjps: Rule | None, **traits: Any) -> Op:
    """Declare an op that treats each element on its own."""
    return declare(name, forward, *vjps, elementwise=True, **traits)
