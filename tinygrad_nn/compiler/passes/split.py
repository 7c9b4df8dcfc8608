"""Cutting large statements into pieces for several threads."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from ..ir import (
    PUTS,
    Assign,
    Loop,
    Native,
    Product,
    Repeat,
    Statement,
    Transpose,
    Turn,
    spans_of,
    views_of,
    with_turns,
    with_views,
)
from ..machine import Machine
from ..views import Buffer, View, dense, temporary
from .phases import in_phases
from .tiling import planned

_LEAST_PROGRAM_CYCLES = 120_000  # a shorter program gains less than the threads spend on meeting
_DOUBLING_BYTES = 2**18  # of weights and inputs, which take as long again to reach each core
_LARGE_CYCLES = 4_000  # a statement that gains from threads by itself
_LEAST_PIECE_CYCLES = 16  # small ones are cut too, so that each core keeps its own data
_ALIGNMENT = 16  # elements, so that two threads seldom write to one cache line
_SHORT_AXIS = 1024


def split(statements: Sequence[Statement], machine: Machine, threads: int) -> list[Statement]:
    """The statements, with the large ones made parallel."""
    costs = [cycles(statement, machine) for statement in statements]
    runs = [(cost, cost * n) for cost, (_, n) in zip(costs, with_turns(statements), strict=True)]
    total = sum(spent for _, spent in runs)
    shared = sum(spent for cost, spent in runs if cost >= _LARGE_CYCLES)
    # If most of the work stays on one core, moving the rest of the data costs more than it gains.
    if total < _least_cycles(statements) or shared < total / 2:
        return list(statements)
    cut: list[tuple[Sequence[Statement], float]] = []
    borders: dict[Buffer, list[int]] = {}
    for parts, cost in _halved(statements, costs, machine):
        count = min(threads, int(cost // _LEAST_PIECE_CYCLES))
        pieces = _cut_alike(parts, borders, count) or [
            piece for part in parts for piece in _cut(part, machine, count // len(parts))
        ]
        borders |= _borders(pieces)
        cut.append((pieces, cost))
    return in_phases(cut, threads) if threads > 1 else [x for pieces, _ in cut for x in pieces]


def _least_cycles(statements: Sequence[Statement]) -> float:
    """What a product reads from outside the program, each core has to fetch on each call."""
    read = {x.buffer for s in statements if isinstance(s, Product) for x in s.operands}
    size = sum(x.size * x.dtype.itemsize for x in read if x.call_array is not None)
    return _LEAST_PROGRAM_CYCLES * (1 + min(size / _DOUBLING_BYTES, 2.5))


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
    # Equal parts share a kernel, and match the parts of the statements round them.
    is_even = size % count == 0 and size <= _SHORT_AXIS
    unit = _ALIGNMENT if is_dense and not is_even else 1
    width = -(-size // (count * unit)) * unit
    return [slice(start, start + width) for start in range(0, size, width)]


def _pieces(statement: Native, axis: int, parts: Sequence[slice]) -> list[Native]:
    return [with_views(statement, lambda v: v.sliced(axis, p)) for p in parts]  # noqa: B023


def _halved(
    statements: Sequence[Statement], costs: Sequence[float], machine: Machine
) -> Iterator[tuple[list[Statement], float]]:
    """Each statement or its halves, with its cycles. Two halves are added where first needed."""
    rooms: dict[Buffer, View] = {}
    uses = Counter(b for x in statements for b in {view.buffer for view in views_of(x)})

    def added(buffer: Buffer) -> tuple[list[Statement], float]:
        loop = Loop((_addition(dense(buffer, (buffer.size,)), rooms.pop(buffer)),))
        return [loop], cycles(loop, machine)

    for statement, cost in zip(statements, costs, strict=True):
        is_barrier = isinstance(statement, Turn | Repeat)
        needed = rooms if is_barrier else (x.buffer for x in views_of(statement))
        for buffer in [x for x in dict.fromkeys(needed) if x in rooms]:
            if isinstance(statement, Loop) and (view := _read_once(statement, buffer)):
                statement = Loop((_addition(view, rooms.pop(buffer)), *statement.assigns))
                buffer.in_registers = buffer.is_temporary and uses[buffer] == 2
            else:
                yield added(buffer)
        halves, new = _by_rows(statement) or ([statement], {})
        rooms |= new
        yield halves, cost
    yield from map(added, [*rooms])


def _addition(total: View, room: View) -> Assign:
    halves = (
        total._replace(buffer=room.buffer, offset=total.offset + k) for k in (0, room.shape[1])
    )
    return Assign("add", total, tuple(halves))


def _read_once(loop: Loop, buffer: Buffer) -> View | None:
    """The view, if a loop reads each of a buffer's elements at one place, and writes to none."""
    if any(x.function in ("take", *PUTS) or x.target.buffer is buffer for x in loop.assigns):
        return None
    view, *others = {view for view in views_of(loop) if view.buffer is buffer}
    is_whole = view.size == buffer.size and view == dense(buffer, view.shape, view.storage_order())
    return view if is_whole and not others else None


def _by_rows(statement: Statement) -> tuple[list[Statement], dict[Buffer, View]] | None:
    """A sum over many rows, as for a weight's gradient, in two halves; and the room for each total.

    Each half stays with the cores that made its rows. It is two for any number of threads, so that
    they change no result.
    """
    if isinstance(statement, Product) and not statement.accumulates:
        sums, operands = [statement.target], list(statement.operands)
    elif isinstance(statement, Loop):
        folds = [assign for assign in statement.assigns if assign.reduces]
        sums = [x.target for x in folds if x.function == "add"]
        operands = [x.operands[0] for x in folds] if len(sums) == len(folds) else []
    else:
        return None
    slowest = {max(range(len(x.shape)), key=lambda k: abs(x.strides[k])) for x in operands}
    if len(slowest) != 1 or sums[0].strides[axis := slowest.pop()]:
        return None
    terms = sum(view.unbroadcast().size for view in operands)
    is_whole = all(x.unbroadcast().size == x.buffer.size for x in sums)
    # The cores exchange their sums, where otherwise they would exchange about half of the terms.
    if not is_whole or 2 * sum(x.buffer.size for x in sums) > terms:
        return None
    parts = parts_of(sums[0].shape[axis], 2, any(abs(x.strides[axis]) == 1 for x in operands))
    rooms = {x.buffer: temporary((len(parts), x.buffer.size), x.dtype) for x in sums}

    def own(k: int, view: View) -> View:
        view, room = view.sliced(axis, parts[k]), rooms.get(view.buffer)
        return view if room is None else view._replace(buffer=room.buffer, offset=k * room.shape[1])

    pieces = [with_views(statement, partial(own, k)) for k in range(len(parts))]
    return (pieces, rooms) if len(parts) > 1 else None


def _borders(pieces: Sequence[Statement]) -> dict[Buffer, list[int]]:
    """Where each piece's part of a buffer starts, for those that they fill one after another."""
    spans: dict[Buffer, set[tuple[int, int]]] = defaultdict(set)
    for piece in pieces if len(pieces) > 1 else ():
        for buffer, first, last, _ in spans_of(piece):  # type: ignore[arg-type]
            spans[buffer].add((first, last + 1))
    found = {}
    for buffer, each in spans.items():
        starts, ends = zip(*sorted(each), strict=True)
        if len(each) == len(pieces) and (*starts, buffer.size) == (0, *ends):
            found[buffer] = [0, *ends]
    return found


def _cut_alike(
    parts: Sequence[Statement], borders: dict[Buffer, list[int]], count: int
) -> Sequence[Statement]:
    """A flat loop has lost its rows, so it is cut where one of its operands was."""
    loop, *others = parts
    if others or not isinstance(loop, Loop) or len(loop.shape) > 1:
        return []
    if any(x.reduces or not x.target.strides[0] for x in loop.assigns):
        return []
    for view in views_of(loop):
        edges = borders.get(view.buffer, [])
        if len(edges) == count + 1 and view == dense(view.buffer, (view.buffer.size,)):
            pieces = _pieces(loop, 0, [slice(*ends) for ends in pairwise(edges)])
            return pieces if _rounds_alike(loop, pieces) else []
    return []


def _rounds_alike(whole: Native, pieces: Sequence[Native]) -> bool:
    """A formula for one element at a time is not rounded as that for a vector is."""
    lengths = [x.shape[-1] for x in (whole, *pieces) if isinstance(x, Loop)]
    return len({length == 1 for length in lengths}) < 2


def _cut(statement: Statement, machine: Machine, count: int) -> Sequence[Statement]:
    if count < 2 or not isinstance(statement, Loop | Product | Transpose):
        return [statement]
    writers = statement.assigns if isinstance(statement, Loop) else (statement,)
    targets = [writer.target for writer in writers]
    may_overlap = isinstance(statement, Product) and statement.accumulates

    def parts(axis: int) -> list[slice]:
        is_dense = any(abs(target.strides[axis]) == 1 for target in targets)
        return parts_of(targets[0].shape[axis], count, is_dense)

    options = [
        _pieces(statement, axis, parts(axis))
        for axis in targets[0].storage_order()
        if all(target.strides[axis] for target in targets)
        and (not may_overlap or _is_separate(targets[0], axis))
    ]
    options = [pieces for pieces in options if _rounds_alike(statement, pieces)]
    # The slowest axis keeps each thread's part of an array in one stretch, so it is favoured.
    costs = [cycles(option[0], machine) * 1.25**k for k, option in enumerate(options)]
    return options[costs.index(min(costs))] if options else [statement]
