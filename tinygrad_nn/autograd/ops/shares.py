"""Gradients that reach only part of a value: some elements of an array, or one of its results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..op import Array, Operand, Shape, declare

_BASIC = frozenset((int, slice, type(None), type(...)))


class Patches:
    """A gradient for `like` that is 0 except at some places, where it has these `values`.

    Keeping it so until it is complete is what makes a loop over `x[i]` take linear time.
    """

    __slots__ = ("dtype", "like", "pieces", "rest", "shape")

    def __init__(self, like: Array, values: Array, place: Any) -> None:
        self.like, self.shape, self.dtype = like, like.shape, like.dtype
        self.pieces = [(values, place)]
        self.rest: Array = None  # the sum of the shares that were whole

    def whole(self) -> Array:
        """The gradient with its zeros filled in."""
        if self.dtype is not None:
            dense = scattered(self.shape, self.pieces)
            return dense if self.rest is None else self.rest + dense
        totals: dict[int, Array] = {}
        for g, k in self.pieces:
            totals[k] = totals[k] + g if k in totals else g
        parts = enumerate(self.like._value if isinstance(self.like, Operand) else self.like)
        return Results(totals[k] if k in totals else np.zeros(x.shape, x.dtype) for k, x in parts)


def add_shares(total: Array, share: Array) -> Array:
    """The sum of two shares of a gradient. It may reuse either one that is `Patches`."""
    if type(total) is not Patches:
        if type(share) is not Patches:
            return total + share
        total, share = share, total
    if type(share) is Patches:
        total.pieces += share.pieces
    else:
        total.rest = share if total.rest is None else total.rest + share
    return total


def whole(share: Array) -> Array:
    """A share of a gradient in the shape of its input."""
    return share.whole() if type(share) is Patches else share


def is_fancy(index: Sequence[Any]) -> bool:
    """Whether an index holds arrays, and so may pick an element twice."""
    return not _BASIC.issuperset(map(type, index)) and any(
        isinstance(part, np.ndarray | Operand) for part in index
    )


def scattered(shape: Shape, pieces: Sequence[tuple[Array, tuple[Any, ...]]]) -> Array:
    """Zeros, with each piece's values added at its index."""
    parts: list[Any] = []
    ends = {}  # from the position of each piece's values to the end of its index
    for values, index in pieces:
        ends[len(parts)] = len(parts) + 1 + len(index)
        parts += (values, *index)
    return scatter(shape, ends, *parts)


def _scatter(shape: Shape, ends: dict[int, int], *parts: Any) -> Array:
    out = np.zeros(shape, parts[0].dtype)
    for start, end in ends.items():
        np.add.at(out, parts[start + 1 : end], parts[start])
    return out[()]


def _scatter_rule(g: Array, position: int, inputs: tuple[Any, ...]) -> Array:
    return g[inputs[position + 1 : inputs[1][position - 2] + 2]]


scatter = declare("scatter", _scatter, _scatter_rule, variadic=True, copies_or_sums=True)


class Results(list[Array]):
    """The value of an op that has several results. Its rules get `g` and `out` in this form."""

    dtype = None

    @property
    def shape(self) -> tuple[Shape, ...]:
        return tuple(part.shape for part in self)


def flat_results(value: Array) -> Array:
    """An op's results end to end, if it has several."""
    return np.concatenate(value, None) if type(value) is Results else value


class Standin:
    """A value that is not an array, but has the shape and dtype of one. `vmap` makes them."""

    __slots__ = ()
    dtype: np.dtype[Any]
    _value: Array  # what it is made of


VALUES = (np.ndarray, np.generic, Results, Standin)  # what a tensor can hold
result = declare(
    "result", lambda results, k: results[k], lambda g, out, results, k: Patches(results, g, k)
)
