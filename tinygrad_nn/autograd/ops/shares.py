"""Gradients that reach only part of a value: some elements of an array, or one of its results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..op import Array, Operand, Shape, declare
from .precision import SHORT, for_totals, in_pairs

_BASIC = frozenset((int, slice, type(None), type(...)))


class Patches:
    """A gradient for `like` that is still being added up. Each piece is values and their place.

    Keeping it so until it is complete is what makes a loop over `x[i]` take linear time.
    """

    __slots__ = ("count", "dtype", "like", "pieces", "shape", "sums")

    def __init__(self, like: Array, values: Array = None, place: Any = None) -> None:
        self.like, self.shape, self.dtype = like, like.shape, like.dtype
        self.pieces = [] if values is None else [(values, place)]
        self.count = 0  # of the shares that were whole
        self.sums: list[Array] = []  # of those, 2ᵏ at a time: one for each binary 1 in the count

    def add(self, share: Array) -> Patches:
        """Take a share in. Whole ones are added in pairs, so that many lose no accuracy."""
        if type(share) is Patches:
            self.pieces += share.pieces
            return self
        self.count = carry = self.count + 1
        while carry % 2 == 0:
            share, carry = self.sums.pop() + share, carry // 2
        self.sums.append(share)
        return self

    def whole(self) -> Array:
        """The gradient with its zeros filled in."""
        if self.dtype is not None:
            patched = [scattered(self.shape, self.pieces)] if self.pieces else []
            return in_pairs(self.sums + patched)
        parts = self.like._value if isinstance(self.like, Operand) else self.like
        shares = [[g for g, place in self.pieces if place == k] for k in range(len(parts))]
        return Results(
            in_pairs(terms or [np.zeros(x.shape, x.dtype)])
            for terms, x in zip(shares, parts, strict=True)
        )


def add_shares(total: Array, share: Array, among: int) -> Array:
    """The sum of two shares of a gradient. It may reuse either one that is `Patches`.

    If there may be many, as `among` says, a running total would drift in float32.
    """
    if type(total) is Patches:
        return total.add(share)
    if type(share) is Patches:
        return share.add(total)
    if total.dtype.char not in ("e" if among <= SHORT else "efF"):
        return total + share
    return Patches(total).add(total).add(share)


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


def most_hits(index: Sequence[Any]) -> int:
    """A bound on how often an index picks any one element."""
    shapes = {part.shape for part in index if hasattr(part, "shape") and part.dtype != bool}
    return math.prod(np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ()))


def _scatter(shape: Shape, ends: dict[int, int], *parts: Any) -> Array:
    terms = sum(most_hits(parts[start + 1 : end]) for start, end in ends.items())
    out = np.zeros(shape, for_totals(parts[0].dtype, terms))
    for start, end in ends.items():
        np.add.at(out, parts[start + 1 : end], parts[start])
    return out.astype(parts[0].dtype, copy=False)[()]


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
