"""Cutting large statements into pieces for several threads. No sum is ever cut."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..ir import (
    PUTS,
    Loop,
    Native,
    Product,
    Statement,
    Transpose,
    views_of,
    with_turns,
    with_views,
)
from ..machine import Machine
from ..views import View
from .phases import in_phases
from .tiling import planned

_LEAST_PROGRAM_CYCLES = 400_000  # a shorter program is over before a sleeping thread wakes
_LARGE_CYCLES = 12_000  # a statement that gains from threads by itself
_LEAST_PIECE_CYCLES = 16  # small ones are cut too, so that each core keeps its own data
_ALIGNMENT = 16  # elements, so that two threads seldom write to one cache line


def split(statements: Sequence[Statement], machine: Machine, threads: int) -> list[Statement]:
    """The statements, with the large ones made parallel."""
    costs = [cycles(statement, machine) for statement in statements] if threads > 1 else []
    runs = [(cost, cost * n) for cost, (_, n) in zip(costs, with_turns(statements), strict=False)]
    total = sum(spent for _, spent in runs)
    shared = sum(spent for cost, spent in runs if cost >= _LARGE_CYCLES)
    # If most of the work stays on one core, moving the rest of the data costs more than it gains.
    if total < _LEAST_PROGRAM_CYCLES or shared < total / 2:
        return list(statements)
    cut = [
        (_cut(statement, machine, min(threads, int(cost // _LEAST_PIECE_CYCLES))), cost)
        for statement, cost in zip(statements, costs, strict=True)
    ]
    return in_phases(cut, threads)


def cycles(statement: Statement, machine: Machine) -> float:
    """A rough guess at a statement's time."""
    if isinstance(statement, Product):
        return planned(statement, machine)[0]
    if isinstance(statement, Transpose):
        return statement.target.size / 2
    if not isinstance(statement, Loop) or statement.assigns[0].function in PUTS:
        return 0
    in_memory = sum(not view.buffer.in_registers for view in set(views_of(statement)))
    vectors = math.prod(statement.shape) / machine.lanes(statement.assigns[0].target.dtype)
    return vectors * (len(statement.assigns) + 2 * in_memory)


def _is_separate(target: View, axis: int) -> bool:
    """Whether the slices along an axis lie apart in memory, although others may overlap."""
    spans = [(n - 1) * abs(step) for n, step in zip(target.shape, target.strides, strict=True)]
    return abs(target.strides[axis]) > sum(spans) - spans[axis]


def parts_of(size: int, count: int, is_dense: bool) -> list[slice]:
    """An axis cut into at most `count` parts."""
    unit = _ALIGNMENT if is_dense else 1
    width = -(-size // (count * unit)) * unit
    return [slice(start, start + width) for start in range(0, size, width)]


def _pieces(statement: Native, targets: Sequence[View], axis: int, count: int) -> list[Native]:
    is_dense = any(abs(target.strides[axis]) == 1 for target in targets)
    parts = parts_of(targets[0].shape[axis], count, is_dense)
    return [with_views(statement, lambda v: v.sliced(axis, p)) for p in parts]  # noqa: B023


def _cut(statement: Statement, machine: Machine, count: int) -> Sequence[Statement]:
    if count < 2 or not isinstance(statement, Loop | Product | Transpose):
        return [statement]
    writers = statement.assigns if isinstance(statement, Loop) else (statement,)
    targets = [writer.target for writer in writers]
    may_overlap = isinstance(statement, Product) and statement.accumulates
    options = [
        _pieces(statement, targets, axis, count)
        for axis in targets[0].storage_order()
        if all(target.strides[axis] for target in targets)
        and (not may_overlap or _is_separate(targets[0], axis))
    ]
    # The slowest axis keeps each thread's part of an array in one stretch, so it is favoured.
    costs = [cycles(option[0], machine) * 1.1**k for k, option in enumerate(options)]
    return options[costs.index(min(costs))] if options else [statement]
