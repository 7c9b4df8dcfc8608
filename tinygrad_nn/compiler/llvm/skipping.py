"""The code for a product that skips the zeros of its first operand.

A few terms of the second operand wait in a panel, in the nearest cache. Each row of the first finds
which of these terms it has, as the bits of a word, and adds just those, in order.
"""

from __future__ import annotations

from functools import partial

from ..ir import Product
from ..machine import CACHE_LINE
from ..views import View
from .builder import INT64, Value
from .kernel import Carried, Index, Kernel, Lanes, Position
from .products import fill_panel, tile_columns

_MOST_ROWS = 256  # that share a panel, so that their sums stay in the second cache until the next
_MOST_ASKED_BYTES = 2**19  # weights that fit in a core's cache are in that of their last writer


def emit_skipping(code: Kernel, product: Product) -> None:
    """Blocks that overlap are summed twice, and the later replaces the earlier."""
    tile, shape = product.tile, product.target.shape
    assert tile is not None
    column, row, term = range(tile.outer, tile.outer + 3)
    rows = -(-shape[row] // -(-shape[row] // _MOST_ROWS))

    def over_blocks(position: Position, _: Carried) -> Carried:
        def one_block(top: Index, left_edge: Index) -> None:
            def one_panel(first: Index, stale: Index) -> None:
                corner = {**position, row: top, column: left_edge, term: first}
                _PanelCode(code, product, corner, rows).emit(stale)

            code.over_blocks(shape[term], tile.terms, one_panel)

        def over_columns(top: Index, _: Index) -> None:
            code.over_blocks(shape[column], tile.width, lambda edge, _: one_block(top, edge))

        code.over_blocks(shape[row], rows, over_columns)
        return ()

    code.over_axes(shape, range(tile.outer), {}, over_blocks)


class _PanelCode:
    def __init__(self, code: Kernel, product: Product, corner: Position, rows: int) -> None:
        assert product.tile is not None
        self.code, self.product, self.corner, self.rows = code, product, corner, rows
        self.tile = tile = product.tile
        self.column, self.row, self.term = range(tile.outer, tile.outer + 3)
        self.left, _, self.panel, *self.take = product.operands
        self.columns = tile_columns(code, product, tile)
        self.zeros = [code.constant(0, self.left.dtype, tile.lanes)] * tile.columns

    def emit(self, stale: Index) -> None:
        """The first `stale` terms were in the last panel too."""
        code, terms = self.code, self.tile.terms
        if self.take:
            start = partial(code.loop, self.rows, 1, lambda k, _: self._ask_for(k, 0), ())
            code.only_if(self.corner[self.term] <= 0, (), start)
        fill_panel(code, self.product, self.tile, self.corner, terms)
        every = code.constant(-1, INT64)
        fresh = (every << stale) & (2**terms - 1)
        forced = self._is_unbounded().choose(every, 0)
        next_panel = self._next_panel()

        def bits_of(k: Index) -> Carried:
            bits = self._present(code.constant(self.rows - 1, INT64).intrinsic("smin", k))
            return [(bits | forced) & fresh]

        # The next row's bits are found early, since the end of this row's cannot be foreseen.
        def one_row(k: Index, bits: Carried) -> Carried:
            following = bits_of(k + 1)
            if next_panel:
                self._ask_for_panel(next_panel, k)
            self._add_terms(self._at(k), bits[0])
            return following

        code.loop(self.rows, 1, one_row, bits_of(0))

    def _next_panel(self) -> Position | None:
        """Where the next panel starts, if that is worth asking for early."""
        right, corner = self.product.operands[1], self.corner
        is_small = right.unbroadcast().size * right.dtype.itemsize <= _MOST_ASKED_BYTES
        if not is_small or right.strides[self.term] != 1:
            return None
        return {**corner, self.term: corner[self.term] + self.tile.terms}

    def _ask_for_panel(self, corner: Position, row: Index) -> None:
        """Each row asks for a few of a panel's columns, which are too short to be foreseen."""
        code, right = self.code, self.product.operands[1]
        columns = min(self.tile.width, right.shape[self.column])
        share, line = -(-columns // self.rows), CACHE_LINE // right.dtype.itemsize

        def one_column(k: Index, _: Carried) -> Carried:
            shift = (row * share + k) * right.strides[self.column]
            for term in range(0, self.tile.terms + line - 1, line):
                code.prefetch(code.address(right, corner, shift, term))
            return ()

        code.only_if(row * share < columns, (), lambda: code.loop(share, 1, one_column, ()))

    def _at(self, row: Index) -> Position:
        return {**self.corner, self.row: self.corner[self.row] + row}

    def _multiply_add(self, factor: Value, term: Index, sums: Carried) -> Carried:
        code, panel, step = self.code, self.panel, self.tile.lanes
        vectors = (
            code.load(panel, code.address(panel, {self.term: term}, j * step), lanes)
            for j, lanes in enumerate(self.columns)
        )
        return [factor.intrinsic("fmuladd", *pair) for pair in zip(vectors, sums, strict=True)]

    def _is_unbounded(self) -> Value:
        """Whether the panel has inf or NaN. Then no term is skipped, as 0 times either is NaN."""
        first, *rest = self.code.loop(
            self.tile.terms, 1, lambda k, x: self._multiply_add(self.zeros[0], k, x), self.zeros
        )
        return sum(rest, first).differs(0).as_bits().differs(0)

    def _present(self, row: Index) -> Value:
        """A bit for each of a row's terms that is not 0. A row that is gathered is copied too."""
        code, left, position = self.code, self.left, self._at(row)
        (source, start), bits = self._origin(position), code.constant(0, INT64)
        for k in range(0, self.tile.terms, self.tile.lanes):
            lanes = code.first(self.term, self.tile.lanes, self.tile.terms - k)
            shift = k * source.strides[self.term]
            values = code.load(source, code.address(source, position, start, shift), lanes)
            if self.take:
                code.store(left, code.address(left, position, shift), lanes, values)
            bits |= values.differs(0).as_bits() << k
        if self.take:
            self._ask_for(row, self.tile.terms)
        return bits

    def _origin(self, position: Position) -> tuple[View, Index]:
        """The array from which a row is first read, and how far into it the row is moved."""
        if not self.take:
            return self.left, 0
        code, (source, offsets) = self.code, self.take
        return source, code.load(offsets, code.address(offsets, position), Lanes(self.row, 1))

    def _ask_for(self, row: Index, ahead: int) -> Carried:
        source, start = self._origin(position := self._at(row))
        line = CACHE_LINE // source.dtype.itemsize
        for k in range(0, self.tile.terms + line, line):
            self.code.prefetch(self.code.address(source, position, start, ahead + k))
        return ()

    def _add_terms(self, position: Position, bits: Value) -> None:
        code, left, target = self.code, self.left, self.product.target
        step, down = (target.strides[axis] for axis in (self.column, self.row))
        for k in range(0, self.tile.width, CACHE_LINE // target.dtype.itemsize):
            code.prefetch(code.address(target, position, down + k * step), is_for_writing=True)
        places = [
            (code.address(target, position, j * self.tile.lanes * step), lanes)
            for j, lanes in enumerate(self.columns)
        ]

        def one_term(_: Index, carried: Carried) -> Carried:
            bits, *sums = carried
            term = bits.lowest_bit()
            address = code.address(left, position, term * left.strides[self.term])
            factor = code.load(left, address, Lanes(self.column, self.tile.lanes))
            return [bits & (bits - 1), *self._multiply_add(factor, term, sums)]

        is_later = self.corner[self.term] > 0
        sums = code.only_if(is_later, self.zeros, lambda: [code.load(target, *x) for x in places])
        _, *sums = code.between(0, bits.intrinsic("ctpop"), one_term, [bits, *sums])
        for place, total in zip(places, sums, strict=True):
            code.store(target, *place, total)
