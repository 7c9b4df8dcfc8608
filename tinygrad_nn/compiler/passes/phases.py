"""Gathering the threads' pieces into phases, so that they seldom wait for each other.

A thread that has the first rows of one statement mostly needs only its own rows for the next. So
each piece goes in the earliest phase in which all that it needs from other threads is done. The
sums over every row, such as a weight's gradient, then gather in a later phase.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..ir import Loop, Native, Parallel, Product, Statement, Transpose, Turn, spans_of
from ..views import Buffer
from .own_loops import may_run_apart, with_own_loops

_MOST_BYTES = 2**20  # of new temporaries for each thread, since none is reused within a phase
_LEAST_PHASE_CYCLES = 3_000  # less work is done before the threads could meet


class _Access(NamedTuple):
    first: int
    last: int
    thread: int
    phase: int


class _Stretch:
    """Statements that may be reordered."""

    def __init__(self, threads: int) -> None:
        self.size = 0
        self._threads = threads
        self._pieces: dict[int, list[list[Native]]] = defaultdict(self._empty)
        self._loads: dict[int, list[float]] = defaultdict(lambda: [0] * threads)
        self._reads: dict[Buffer, list[_Access]] = defaultdict(list)
        self._writes: dict[Buffer, list[_Access]] = defaultdict(list)

    def _empty(self) -> list[list[Native]]:
        return [[] for _ in range(self._threads)]

    def add(self, pieces: Sequence[Native], cycles: float) -> None:
        spans = [list(spans_of(piece)) for piece in pieces]
        if len(pieces) == 1:  # any thread will do
            starts = [self._earliest(spans[0], thread) for thread in range(self._threads)]
            phase = min(starts)
            able = [thread for thread, start in enumerate(starts) if start == phase]
            threads = [min(able, key=self._loads[phase].__getitem__)]
        else:
            threads = list(range(len(pieces)))
            phase = max(map(self._earliest, spans, threads))
        for piece, own, thread in zip(pieces, spans, threads, strict=True):
            self._pieces[phase][thread].append(piece)
            self._loads[phase][thread] += cycles / len(pieces)
            for buffer, first, last, is_written in own:
                if is_written and buffer.is_temporary and not self._writes[buffer]:
                    self.size += buffer.size * buffer.dtype.itemsize
                noted = self._writes if is_written else self._reads
                noted[buffer].append(_Access(first, last, thread, phase))

    def _earliest(self, spans: Sequence[tuple[Buffer, int, int, bool]], thread: int) -> int:
        return max(
            (
                other.phase + (other.thread != thread)
                for buffer, first, last, is_written in spans
                for other in self._writes[buffer] + (self._reads[buffer] if is_written else [])
                if first <= other.last and other.first <= last
            ),
            default=0,
        )

    def is_one_phase_of(self, turn: Turn) -> bool:
        """Whether, as a loop's body, it lets each thread take every turn without the others."""
        if len(self._loads) != 1:
            return False
        (loads,) = self._loads.values()
        return may_run_apart(turn, max(loads)) and _repays_meeting(loads, turn.length or 0)

    def statements(self, turns: int = 1) -> Iterator[Statement]:
        for phase, runs in sorted(self._pieces.items()):
            if _repays_meeting(self._loads[phase], turns):
                yield Parallel(tuple(tuple(run) for run in runs if run))
            else:
                yield from (piece for run in runs for piece in run)


def _repays_meeting(loads: Sequence[float], turns: int) -> bool:
    return (sum(loads) - max(loads)) * turns >= _LEAST_PHASE_CYCLES / 2


def in_phases(cut: Sequence[tuple[Sequence[Statement], float]], threads: int) -> list[Statement]:
    """A program, given the pieces of each statement and its cycles."""
    statements: list[Statement] = []
    stretch, loops_apart = _Stretch(threads), []
    for pieces, cycles in cut:
        can_move = isinstance(pieces[0], Loop | Product | Transpose)
        if not can_move or stretch.size > _MOST_BYTES * threads:
            turn = _loop_between(statements, pieces[0])
            if turn and stretch.is_one_phase_of(turn):
                loops_apart.append(len(statements) - 1)
                statements += stretch.statements(turn.length or 0)
            else:
                statements += stretch.statements()
            stretch = _Stretch(threads)
        if can_move:
            stretch.add(pieces, cycles)  # type: ignore[arg-type]
        else:
            statements += pieces
    return with_own_loops([*statements, *stretch.statements()], loops_apart)


def _loop_between(before: Sequence[Statement], after: Statement) -> Turn | None:
    """The start of a loop, if what stands between these is the whole of its body."""
    first = before[-1] if before else None
    is_end = isinstance(after, Turn) and not after.is_first
    return first if is_end and isinstance(first, Turn) and first.is_first else None
