"""Giving each thread a loop of its own, where no thread needs another's results.

The samples of a recurrent net's batch never meet, so their threads need not meet on each turn.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Sequence

from ..ir import Native, Parallel, Statement, Turn, slots_in, with_views
from ..machine import CACHE_LINE
from ..views import Buffer

_MOST_CYCLES = 100_000_000  # such a loop does not go back to Python, so Ctrl-C waits for its end


def may_run_apart(turn: Turn, cycles: float) -> bool:
    """Whether the threads may take every turn unwatched, if each takes so many cycles."""
    is_counted = turn.length is not None and not turn.is_open_ended
    return is_counted and (turn.length or 0) * cycles <= _MOST_CYCLES


def with_own_loops(statements: Sequence[Statement], starts: Collection[int]) -> list[Statement]:
    """At each of `starts` is a loop whose body is one phase. It becomes a phase of loops."""
    done = list(statements)
    if not starts:
        return done
    # Each thread's slots are in cache lines of their own.
    spacing = max(slots_in(statements), default=0) + CACHE_LINE // 8
    for start in sorted(starts, reverse=True):
        first, body, last = done[start : start + 3]
        assert isinstance(first, Turn) and isinstance(body, Parallel) and isinstance(last, Turn)
        counter = first.operands[0].buffer
        loops = (
            _renamed((first, *run, last), {counter} if k else (), (k + 1) * spacing)
            for k, run in enumerate(body.runs)
        )
        done[start : start + 3] = [Parallel(tuple(loops))]
    return done


def _renamed(loop: Sequence[Native], copied: Collection[Buffer], shift: int) -> tuple[Native, ...]:
    """The loop with new buffers in place of some, and with its slots moved along."""
    slots = set(slots_in(loop))

    @functools.cache
    def own(buffer: Buffer) -> Buffer:
        if buffer.call_array is not None and buffer.call_array in slots:
            return dataclasses.replace(buffer, call_array=buffer.call_array + shift)
        return dataclasses.replace(buffer) if buffer in copied else buffer

    first, *body, last = (with_views(x, lambda v: v._replace(buffer=own(v.buffer))) for x in loop)
    moves = tuple(move._replace(slot=move.slot + shift) for move in first.moves)
    return first._replace(moves=moves), *body, last._replace(moves=moves)
