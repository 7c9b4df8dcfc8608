"""Choosing the block of each product that is held in registers, from a model of its cost."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ir import Parallel, Product, Statement, Tile, Transpose, with_fewest_axes, with_views
from ..machine import Machine
from ..views import View, temporary

_LATENCY = 4  # cycles before a sum can take its next product
_CODE_SIZE = 15  # cycles that are worth losing for each sum less to compile
_GATHERED = 8  # how much slower a product is whose vectors are not contiguous
_MOST_DEPTH = 1024  # a longer sum is cut up, so that what its tiles share stays in the cache
_NEAR_BYTES = 2**14  # half of a core's first cache
_SHARING_ROWS = 48  # fewer do not repay a copy
_MOST_SKIPPING_VECTORS, _MOST_SKIPPING_TERMS = 17, 64  # each term has a bit of one word
_SURPRISE = 22  # cycles that are lost where a row's terms end
_PANEL_CYCLES = 16  # to fetch a vector from afar, with no sums to hide the wait


@functools.lru_cache(4096)
def best_tile(
    rows: int, columns: int, runs: int, depth: int, is_dot: bool, dtype: np.dtype[Any],
    machine: Machine,
) -> tuple[float, Tile]:  # fmt: skip
    """The cycles and the tile for a target of rows × columns, each a sum of `runs` × `depth`."""
    lanes = machine.lanes(dtype, depth if is_dot else columns)
    vectors = columns if is_dot else -(-columns // lanes)
    steps = runs * (-(-depth // lanes) if is_dot else depth)
    options = []
    for wide in range(1, min(vectors, 7) + 1):
        has_mask = not (is_dot or machine.has_free_masks) and columns < wide * lanes
        spare = machine.registers - 1 - wide - has_mask  # a spilled sum would halve the speed
        for high in range(1, min(rows, spare // wide, 12) + 1):
            # Two multiply-adds and two loads start in each cycle. Loads may miss the cache.
            loads = high + wide
            step = max(high * wide / 2, loads / 2, _LATENCY) + 0.15 * (loads + wide)
            finish = high * wide * (7 if is_dot else 1.2) + 8
            if machine.registers == 16 and not is_dot:  # tiles of up to 8 overlap, as timed
                finish += 4 * max(high * wide - 8, 0)
            count = -(-rows // high) * -(-vectors // wide)
            cycles = count * (steps * step + finish) + _CODE_SIZE * high * wide
            options.append((cycles, Tile(high, wide, lanes, is_dot)))
    return min(options)


@functools.lru_cache(1024)
def skipping_tile(
    rows: int, columns: int, depth: int, density: float, dtype: np.dtype[Any], machine: Machine
) -> tuple[float, Tile]:
    """The same for a product that skips zeros, and so takes one row at a time."""
    lanes = machine.lanes(dtype)
    vectors, options = -(-columns // lanes), []
    for wide in range(1, min(vectors, machine.registers - 3, _MOST_SKIPPING_VECTORS) + 1):
        fitting = 2 * _NEAR_BYTES // (wide * machine.vector_bytes) // 8 * 8
        terms = min(depth, fitting, _MOST_SKIPPING_TERMS)
        panels, step = -(-depth // terms), max(0.55 * wide, _LATENCY) + 0.75
        row = panels * (_SURPRISE + wide) + depth * density * step
        cycles = -(-vectors // wide) * (rows * row + panels * terms * wide * _PANEL_CYCLES)
        options.append((cycles, Tile(1, wide, lanes, False, terms=terms)))
    return min(options)


def planned(product: Product, machine: Machine) -> tuple[float, Product]:
    """The cycles of a product's best tiling, and the product with its axes in that order."""
    views: Any = product.target, *product.operands[:2]
    target, *operands = (View(_Role(k, x.dtype), *x[1:3]) for k, x in enumerate(views))  # type: ignore[arg-type]
    cycles, plan = _planned(product._replace(target=target, operands=tuple(operands)), machine)

    def real(view: Any) -> View:
        buffer, _, _, offset = views[view.buffer.number]
        return View(buffer, view.shape, view.strides, offset)

    return cycles, with_views(plan, real)


class _Role(NamedTuple):
    """Stands for a buffer, so that products of one form are planned once."""

    number: int
    dtype: np.dtype[Any]


@functools.lru_cache(1024)
def _planned(product: Product, machine: Machine) -> tuple[float, Product]:
    order = product.target.storage_order()
    merged = with_fewest_axes(with_views(product, lambda view: view.axes(order)))
    # Two spare axes stand in for rows or columns where a product has none, and one for the sum.
    rank = len(merged.target.shape)
    padded = with_views(merged, lambda view: view.axes([*range(rank), None, None, None]))
    return min(_plans(padded, machine), key=lambda plan: plan[0])


def _plans(product: Product, machine: Machine) -> Iterator[tuple[float, Product]]:
    target, shape = product.target, product.target.shape
    *axes, no_row, no_column, no_sum = range(len(shape))
    kept = [axis for axis in axes if target.strides[axis]]
    skips = product.skips
    for left, right in [product.operands] + [product.operands[::-1]] * (not skips):
        summed = [axis for axis in axes if axis not in kept] or [no_sum]
        summed.sort(key=lambda axis: -abs(right.strides[axis]))
        depth, runs = shape[summed[-1]], math.prod(shape[axis] for axis in summed[:-1])
        may_dot = not skips and left.strides[summed[-1]] == 1 == right.strides[summed[-1]]
        may_sift = product.sifts and right is product.operands[1] and len(summed) == 1
        rows = [axis for axis in kept if not right.strides[axis]] or [no_row]
        columns = [axis for axis in kept if not left.strides[axis] and axis not in rows]
        for row, column, is_dot in itertools.product(
            rows, columns or [no_column], (False, True)[: 1 + may_dot]
        ):
            sizes, kind = (shape[row], shape[column]), (target.dtype, machine)
            if skips:
                cycles, tile = skipping_tile(*sizes, depth, product.density, *kind)
            else:
                cycles, tile = best_tile(*sizes, runs, depth, is_dot, *kind)
            has_vectors = target.strides[column] == 1 and (skips or right.strides[column] == 1)
            cycles *= 1 if is_dot or has_vectors or shape[column] == 1 else _GATHERED
            outer = [axis for axis in kept if axis not in (row, column)]
            order = [*outer, column, row, *summed]
            plan = Product(
                target.axes(order),
                (left.axes(order), right.axes(order)),
                product.accumulates,
                tile._replace(outer=len(outer)),
                product.density,
                may_sift and not is_dot,
            )
            yield cycles * math.prod(shape[axis] for axis in outer), plan


def _in_blocks(product: Product) -> Iterator[Product]:
    depth = product.target.shape[-1]
    is_cut = product.tile is not None and not product.tile.is_dot
    size = -(-depth // -(-depth // _MOST_DEPTH)) if is_cut else depth
    for start in range(0, depth, size):
        part = slice(start, start + size)
        block = with_views(product, lambda view: view.sliced(-1, part))  # noqa: B023
        yield block._replace(accumulates=product.accumulates or start > 0)


def _with_panel(product: Product, machine: Machine) -> Product:
    """Add room for a panel, to skip zeros, or if many tiles share vectors that lie far apart."""
    tile, right = product.tile, product.operands[1]
    assert tile is not None
    rows, depth, *others = right.shape[tile.outer + 1 :]
    width, stride = tile.width, abs(right.strides[-1])
    is_spread = stride > width and depth * stride * right.dtype.itemsize > _NEAR_BYTES
    is_shared = is_spread and rows >= _SHARING_ROWS and not (tile.is_dot or others)
    # With more registers, a vector serves enough sums to hide the wait for the next.
    if not tile.terms and (machine.registers > 16 or not is_shared):
        return product
    panel = temporary((tile.terms or depth, width), right.dtype)
    return product._replace(
        operands=(*product.operands, panel.axes([*[None] * tile.outer, 1, None, 0]))
    )


def _tiled(product: Product, machine: Machine) -> Iterator[Statement]:
    _, product = planned(product, machine)
    left, right = product.operands
    if product.skips and left.strides[-1] not in (0, 1):  # its zeros are sought a vector at a time
        copy = temporary(left.unbroadcast().shape, left.dtype)
        yield Transpose(copy, (left.unbroadcast(),))
        product = product._replace(operands=(copy.broadcast(left.shape), right))
    for block in [product] if product.skips else _in_blocks(product):
        yield _with_panel(block, machine)


def tile(statements: Sequence[Statement], machine: Machine) -> list[Statement]:
    """The statements, with a tile for each product."""
    tiled: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Parallel):
            runs: Any = (tuple(tile(run, machine)) for run in statement.runs)
            tiled.append(Parallel(tuple(runs)))
        elif isinstance(statement, Product):
            tiled += _tiled(statement, machine)
        else:
            tiled.append(statement)
    return tiled
