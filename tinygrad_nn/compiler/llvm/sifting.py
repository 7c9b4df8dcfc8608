"""The code that lists the terms that a product needs: those of units that are on for some sample.

The tiles then run over the list at their full speed, and each sum keeps its order.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..ir import Product
from ..views import View
from .builder import BOOL, INT64, Value
from .kernel import Carried, Index, Kernel, Lanes, Position

_SEARCH_COLUMNS = 4  # the search for inf takes as long as the sums for so many columns
_TERM = np.dtype(np.uint16)
_ONE = Lanes(0, 1)


class Sieve:
    """The list for a product whose last three axes are (columns, rows, terms)."""

    def __init__(self, code: Kernel, product: Product) -> None:
        self._code, (self._left, self._right, *_) = code, product.operands
        self._shape = shape = product.target.shape
        self._column, self._row, self._term = range(len(shape))[-3:]
        self._list = code.on_stack(_TERM, shape[-1])
        self._count = code.constant(0, INT64)

    def fill(self, position: Position) -> None:
        """List the terms of one matrix. If `left` has inf or NaN that is all, as 0 × inf is NaN."""
        code, depth = self._code, self._shape[-1]

        def is_on(term: Index) -> Value:
            return self._any(self._right, {**position, self._term: term}, [self._column], _is_not_0)

        def is_unbounded() -> Value:
            axes = sorted((self._row, self._term), key=lambda k: self._left.strides[k] == 1)
            return self._any(self._left, position, axes, lambda x: _is_not_0(x - x))

        count, yes = self._listed(is_on), code.constant(1, BOOL)
        is_worth_it = count < depth - depth * _SEARCH_COLUMNS // self._shape[self._column]
        needs_all = code.replaced_if(is_worth_it, yes, is_unbounded)
        self._count = code.replaced_if(needs_all, count, lambda: self._listed(lambda _: yes))

    def over_terms(self, body: Callable[[Index, Carried], Carried], sums: Carried) -> Carried:
        """A loop over the listed terms."""
        code, terms = self._code, self._list

        def one_term(k: Index, sums: Carried) -> Carried:
            return body(code.load(terms, code.address(terms, {0: k}), _ONE).cast(INT64), sums)

        # LLVM would otherwise load every row's factor first, and run out of registers.
        with code.loads_in_order():
            return code.between(0, self._count, one_term, sums)

    def _listed(self, is_needed: Callable[[Index], Value]) -> Value:
        code, terms, zero = self._code, self._list, self._code.constant(0, INT64)

        def one_term(term: Index, count: Carried) -> Carried:
            code.store(terms, code.address(terms, {0: count[0]}), _ONE, zero.like(term))
            return [count[0] + is_needed(term).cast(INT64)]

        return code.loop(self._shape[-1], 1, one_term, [zero])[0]

    def _any(
        self, view: View, position: Position, axes: list[int], test: Callable[[Value], Value]
    ) -> Value:
        """Whether any element along some axes passes a test. Vectors run along the last."""
        code, (*outer, last) = self._code, axes
        whole = Lanes(last, code.machine.lanes(view.dtype))

        def line(position: Position, found: Carried) -> Carried:
            def vector(k: Index, lanes: Lanes, found: Carried) -> Carried:
                address = code.address(view, {**position, last: k})
                return [found[0] | test(code.load(view, address, lanes))]

            return code.over_vectors(whole, self._shape[last], vector, found)

        none = code.constant(0, BOOL, whole.width)
        return code.over_axes(self._shape, outer, position, line, [none])[0].as_bits().differs(0)


def _is_not_0(x: Value) -> Value:
    return x.differs(0)
