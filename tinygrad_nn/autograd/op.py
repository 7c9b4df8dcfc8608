"""What an op is: a NumPy function, and a gradient rule for each of its inputs.

    multiply = elementwise(
        "multiply", operator.mul, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a
    )

A rule is given `g`, the gradient of the final result with respect to the op's output. It returns
the share of that gradient that belongs to one input. Rules use only operators and other ops, and
never branch on a value. So a rule also runs on tensors, and that gives higher derivatives.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Array: TypeAlias = Any  # an ndarray, a NumPy or Python scalar, or a tensor standing in for one
Shape: TypeAlias = tuple[int, ...]
Rule: TypeAlias = Callable[..., Array]

OPS: dict[str, Op] = {}  # every built-in op, by name


class Operand:
    """What `Op` needs to know of `Tensor`: it records the ops that are applied to it."""

    __slots__ = ()
    _value: Array

    def _apply(self, op: Op, args: tuple[Any, ...]) -> Any:
        raise NotImplementedError


class Op:
    """A function that the engine can differentiate. Call it on arrays or on tensors.

    It has a rule for each of its first arguments, or None for one that has no gradient. Later
    arguments are settings, such as an axis. The keywords tell the transforms and the compiler
    what kind of op it is; backpropagation needs only `variadic`.
    """

    opened: Callable[..., Any] | None = None  # if its node stands for a whole graph: see passes.py

    def __init__(
        self,
        name: str,
        forward: Callable[..., Array],
        *rules: Rule | None,
        variadic: bool = False,  # one rule, (g, position, inputs), serves any number of inputs
        elementwise: bool = False,  # each output element depends on the inputs at its index
        along_axes: bool = False,  # takes (a, axes), and treats each row along them on its own
        on_matrices: bool = False,  # each input's last two axes; any others are batches
        copies_or_sums: bool = False,  # elements are only moved, repeated, dropped or added up
        selects: bool = False,  # may leave some elements out
        composite: bool = False,  # `forward` is written as a rule is, so it runs on tensors too
        effect: bool = False,  # draws random numbers or raises, so it runs even if unused
    ) -> None:
        self.name = name
        self.forward = self.definition = forward  # `fast/` may give `forward` a quicker form
        self.rules: tuple[Any, ...] = rules
        self.differentiable = any(rules)
        self.variadic, self.elementwise, self.along_axes = variadic, elementwise, along_axes
        self.copies_or_sums, self.selects = copies_or_sums or selects, selects
        self.on_matrices, self.composite, self.effect = on_matrices, composite, effect

    @property
    def is_built_in(self) -> bool:
        """False for a user's op, even one that has the name of ours."""
        return OPS.get(self.name) is self

    def __call__(self, *args: Any) -> Array:
        for arg in args:
            if isinstance(arg, Operand):
                return arg._apply(self, args)
        return self.forward(*args)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def declare(name: str, forward: Callable[..., Array], *rules: Rule | None, **kind: bool) -> Op:
    """Make an op, and put it in the table."""
    OPS[name] = Op(name, forward, *rules, **kind)
    return OPS[name]


def elementwise(name: str, forward: Callable[..., Array], *rules: Rule | None, **kind: bool) -> Op:
    """Declare an op that treats each element on its own."""
    return declare(name, forward, *rules, elementwise=True, **kind)
