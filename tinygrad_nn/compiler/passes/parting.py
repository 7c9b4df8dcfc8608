"""Making a buffer of each part of a temporary that no statement joins to the others.

A core fetches the lines that follow those it uses. If they are another core's, that one has to win
them back. So each thread's part gets memory of its own, which `memory.py` puts with the rest of
that thread's. A stack, of which loops use a row on each turn, is parted within its rows.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..ir import Move, Parallel, Statement, Turn, spans_of, with_views
from ..views import Buffer, View
from .memory import is_cached

_Span: TypeAlias = tuple[int, int]  # a first and a last element


class _Part(NamedTuple):
    first: int
    width: int
    buffer: Buffer


def parted(statements: Sequence[Statement]) -> list[Statement]:
    """The same statements, on the new buffers."""
    if not any(isinstance(statement, Parallel) for statement in statements):
        return list(statements)
    return list(map(_Parts(statements).changed, statements))


class _Parts:
    def __init__(self, statements: Sequence[Statement]) -> None:
        spans: dict[Buffer, list[_Span]] = defaultdict(list)
        moves: dict[Buffer, set[Move]] = defaultdict(set)
        for statement in statements:
            self._note(statement, spans, moves)
        plain = [buffer for buffer in spans if buffer not in moves and is_cached(buffer)]
        self._of_buffers = {buffer: _parts(buffer, buffer.size, spans[buffer]) for buffer in plain}

        ends: dict[int | None, list[int]] = defaultdict(list)
        for buffer, each in spans.items():
            ends[buffer.call_array] += (end for span in each for end in span)
        self._of_slots: dict[int | None, _Part | None] = {}
        for stack in [stack for stack in moves if stack not in spans]:
            rows = {x.slot: (min(found := ends[x.slot] or [0]), max(found)) for x in moves[stack]}
            step, *others = {move.step for move in moves[stack]}
            is_by_rows = all(first >= 0 and last < step for first, last in rows.values())
            if is_by_rows and not others and stack.size % step == 0:
                parts = _parts(stack, step, rows.values())
                self._of_slots |= {slot: _holder(parts, first) for slot, (first, _) in rows.items()}

    def _note(
        self, statement: Statement, spans: dict[Buffer, list[_Span]], moves: dict[Buffer, set[Move]]
    ) -> None:
        if isinstance(statement, Parallel):
            for piece in (piece for run in statement.runs for piece in run):
                self._note(piece, spans, moves)
            return
        if isinstance(statement, Turn) and (sources := _sources(statement)):
            others = [source for source in sources if not source.buffer.is_temporary]
            for move, source in zip(statement.moves, sources, strict=True):
                moves[source.buffer].add(move)
            statement = statement._replace(operands=(*statement.operands[:2], *others))
        for buffer, first, last, _ in spans_of(statement):
            spans[buffer].append((first, last))

    def changed(self, statement: Statement) -> Any:
        if isinstance(statement, Parallel):
            return Parallel(tuple(tuple(map(self.changed, run)) for run in statement.runs))
        if not isinstance(statement, Turn):
            return with_views(statement, self._moved)
        operands, moves = list(statement.operands), list(statement.moves)
        for k, source in enumerate(_sources(statement)):
            if part := self._of_slots.get(moves[k].slot):
                operands[2 + k] = source._replace(buffer=part.buffer)
                moves[k] = moves[k]._replace(step=part.width)
        return statement._replace(operands=tuple(operands), moves=tuple(moves))

    def _moved(self, view: View) -> View:
        if part := self._of_slots.get(view.buffer.call_array):
            return view._replace(offset=view.offset - part.first)
        if part := _holder(self._of_buffers.get(view.buffer, ()), view.offset):
            return view._replace(buffer=part.buffer, offset=view.offset - part.first)
        return view


def _sources(turn: Turn) -> tuple[View, ...]:
    """That of each move. A loop that starts some rows in gives none, so its own stay whole."""
    return () if any(move.has_start for move in turn.moves) else turn.operands[2:]


def _parts(buffer: Buffer, period: int, spans: Iterable[_Span]) -> list[_Part]:
    """The stretches of each period that overlapping spans cover, if there are several."""
    stretches: list[list[int]] = []
    for first, last in sorted(spans) if buffer.is_temporary else ():
        if stretches and first <= stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], last)
        else:
            stretches.append([first, last])
    widths = {first: last + 1 - first for first, last in stretches if len(stretches) > 1}
    return [_Part(x, n, Buffer(buffer.dtype, buffer.size // period * n)) for x, n in widths.items()]


def _holder(parts: Sequence[_Part], element: int) -> _Part | None:
    return parts[bisect.bisect(parts, element, key=lambda part: part.first) - 1] if parts else None
