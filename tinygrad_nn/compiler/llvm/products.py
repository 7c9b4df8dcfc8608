"""The code for a product: a tile of sums stays in registers while its terms stream past."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..ir import Gathering, Product, Tile, Transpose
from ..machine import CACHE_LINE
from .builder import INT32, INT64, Value
from .kernel import Carried, Index, Kernel, Lanes, Position, at_most
from .sifting import Sieve
from .transposes import emit_transpose


def emit_product(code: Kernel, product: Product) -> None:
    """Rows run inside columns, so that the vectors which they share stay in the cache."""
    tile, shape = product.tile, product.target.shape
    assert tile is not None
    column, row = tile.outer, tile.outer + 1
    sieve = Sieve(code, product) if product.sifts else None

    def over_tiles(position: Position, _: Carried) -> Carried:
        if sieve:
            sieve.fill(position)

        def over_rows(left_edge: Index, stale_columns: Index) -> None:
            if product.has_panel:
                fill_panel(code, product, tile, {**position, column: left_edge}, shape[-1])

            def one_tile(top_edge: Index, stale_rows: Index) -> None:
                corner = {**position, column: left_edge, row: top_edge}
                _TileCode(code, product, tile, corner).emit(stale_rows, stale_columns, sieve)

            code.over_blocks(shape[row], tile.rows, one_tile)

        code.over_blocks(shape[column], tile.width, over_rows)
        return ()

    code.over_axes(shape, range(tile.outer), {}, over_tiles)


def emit_gathering(code: Kernel, gathering: Gathering) -> None:
    """The gathered axis runs outside, and each tile asks for a part of the next block's rows."""
    *operands, source, offsets = gathering.operands
    product, tile = Product(*gathering._replace(operands=tuple(operands))), gathering.tile
    assert tile is not None
    shape, outer, inner = product.target.shape, *((0, 1) if offsets.strides[0] else (1, 0))
    rows, sizes, depth = operands[inner], (min(tile.width, shape[0]), tile.rows), shape[2]

    def start_of(row: Index) -> Value:
        row = code.constant(shape[outer] - 1, INT64).intrinsic("smin", row)
        return code.load(offsets, code.address(offsets, {outer: row}), Lanes(outer, 1))

    def copy(row: Index) -> Carried:
        def vector(term: Index, lanes: Lanes, _: Carried) -> Carried:
            value = code.load(source, code.address(source, {2: term}, start), lanes)
            code.store(rows, code.address(rows, {outer: row, 2: term}), lanes, value)
            return ()

        start = start_of(row)
        return code.over_vectors(Lanes(2, code.machine.lanes(rows.dtype)), depth, vector)

    def ask_for(row: Index, edge: Index) -> Carried:
        def line(term: Index, _: Carried) -> Carried:
            code.prefetch(code.address(source, {2: term}, start))
            return ()

        start = start_of(row) + code.constant(depth, INT64) * edge / shape[inner]
        part = -(-depth * sizes[inner] // shape[inner])
        return code.loop(part, CACHE_LINE // source.dtype.itemsize, line, ())

    def block(first: Index, stale: Index) -> None:
        def one_tile(edge: Index, overlap: Index) -> None:
            code.loop(sizes[outer], 1, lambda k, _: ask_for(first + sizes[outer] + k, edge), ())
            corner, stales = {outer: first, inner: edge}, {outer: stale, inner: overlap}
            _TileCode(code, product, tile, corner).emit(stales[1], stales[0])

        code.loop(sizes[outer], 1, lambda k, _: copy(first + k), ())
        code.over_blocks(shape[inner], sizes[inner], one_tile)

    code.over_blocks(shape[outer], sizes[outer], block)


def tile_columns(code: Kernel, product: Product, tile: Tile) -> list[Lanes]:
    """The lanes of each column in a tile. Only a tile that spans the target may have a part."""
    step, size = 1 if tile.is_dot else tile.lanes, at_most(product.target.shape[tile.outer])
    return [code.first(tile.outer, step, size - j * step) for j in range(tile.columns)]


def fill_panel(code: Kernel, product: Product, tile: Tile, corner: Position, terms: int) -> None:
    """Copy so many terms of one column of tiles."""
    right, panel = product.operands[1:3]
    last, stride = len(right.shape) - 1, right.strides[tile.outer] * tile.lanes
    if right.strides[tile.outer] != 1 == right.strides[last]:
        shape = terms, min(at_most(right.shape[tile.outer]), tile.width)
        source, target = (x.axes([last, tile.outer])._replace(shape=shape) for x in (right, panel))
        shifts = (index * right.strides[axis] for axis, index in corner.items())
        emit_transpose(code, Transpose(target, (source,)), *shifts)
        return

    def copy(term: Index, _: Carried) -> Carried:
        position = {**corner, last: corner[last] + term if last in corner else term}
        for j, lanes in enumerate(tile_columns(code, product, tile)):
            value = code.load(right, code.address(right, position, j * stride), lanes)
            address = code.address(panel, {last: term}, j * tile.lanes)
            code.store(panel, address, Lanes(tile.outer, tile.lanes), value)
        return ()

    code.loop(terms, 1, copy, ())


class _TileCode:
    def __init__(self, code: Kernel, product: Product, tile: Tile, corner: Position) -> None:
        self.code, self.product, self.tile, self.corner = code, product, tile, corner
        self.shape = product.target.shape
        self.column, self.row = tile.outer, tile.outer + 1
        self.step = 1 if tile.is_dot else tile.lanes  # elements from one column to the next
        self.columns = tile_columns(code, product, tile)

    def emit(self, stale_rows: Index, stale_columns: Index, sieve: Sieve | None = None) -> None:
        code, tile, shape = self.code, self.tile, self.shape
        *summed, last = range(self.row + 1, len(shape))

        def innermost(position: Position, sums: Carried) -> Carried:
            if sieve:
                return sieve.over_terms(
                    lambda k, s: self._multiply_add({**position, last: k}, s), sums
                )
            if not tile.is_dot:
                return code.over_axes(shape, [last], position, self._multiply_add, sums)
            return code.over_vectors(
                Lanes(last, tile.lanes),
                shape[last],
                lambda k, lanes, s: self._multiply_add({**position, last: k}, s, lanes),
                sums,
            )

        zeros = [code.constant(0, self.product.target.dtype, tile.lanes)] * (
            tile.rows * tile.columns
        )
        sums = code.over_axes(shape, summed, self.corner, innermost, zeros)
        self._store(_totals(sums) if tile.is_dot else sums, stale_rows, stale_columns)

    def _multiply_add(
        self, position: Position, sums: Carried, depth: Lanes | None = None
    ) -> Carried:
        code, (left, *_, right) = self.code, self.product.operands
        stride = right.strides[self.column] * self.step
        place = {**position, self.column: 0} if self.product.has_panel else position
        rights = [
            code.load(right, code.address(right, place, j * stride), depth or lanes)
            for j, lanes in enumerate(self.columns)
        ]
        lanes, terms, results = depth or Lanes(self.column, self.tile.lanes), iter(sums), []
        for i in range(self.tile.rows):
            factor = code.load(
                left, code.address(left, position, i * left.strides[self.row]), lanes
            )
            results += [factor.intrinsic("fmuladd", other, next(terms)) for other in rights]
        return results

    def _store(self, sums: Sequence[Value], stale_rows: Index, stale_columns: Index) -> None:
        code, target = self.code, self.product.target
        cells = itertools.product(range(self.tile.rows), enumerate(self.columns))
        for (i, (j, lanes)), total in zip(cells, sums, strict=True):
            shift = i * target.strides[self.row] + j * self.step * target.strides[self.column]
            address = code.address(target, self.corner, shift)
            if self.product.accumulates:  # what an overlapped tile has added is not added again
                if isinstance(stale_rows, Value):
                    total = (stale_rows <= i).choose(total, 0)
                if isinstance(stale_columns, Value):
                    stale = (stale_columns - j * self.step).cast(INT32).splat(self.step)
                    own = code.vector(range(self.step), INT32) if self.step > 1 else 0
                    total = (stale <= own).choose(total, 0)
                total = code.load(target, address, lanes) + total
            code.store(target, address, lanes, total)


def _totals(vectors: Sequence[Value]) -> list[Value]:
    """The sum of each vector's lanes. Each addition serves two vectors, which halves the work."""
    count, lanes = len(vectors), vectors[0].lanes
    if lanes == 1:
        return list(vectors)
    evens, odds = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
    for _ in range(lanes.bit_length() - 1):
        pairs = itertools.zip_longest(vectors[::2], vectors[1::2], fillvalue=vectors[-1])
        vectors = [a.shuffle(b, evens) + a.shuffle(b, odds) for a, b in pairs]
    return [vectors[k // lanes].shuffle(vectors[0], [k % lanes]) for k in range(count)]
