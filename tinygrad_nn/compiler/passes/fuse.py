"""Dropping dead statements, and fusing assignments into loops.

An assignment can share a loop with a later one if each element of the later one needs only the
same element of the earlier. Any other dependency forces the two into different stages. Each
statement goes in the last stage that it can, and what is connected within a stage is one loop.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import TypeAlias

from ..ir import (
    PUTS,
    Assign,
    Control,
    Effect,
    Loop,
    Lowered,
    Repeat,
    Statement,
    Turn,
    views_of,
    with_fewest_axes,
)
from ..views import Buffer, View

_MOST_FUSED = 48  # longer loops run out of registers, and take long to compile
# For each statement, the later ones that must follow it, and whether the two may be fused.
_Followers: TypeAlias = list[dict[int, bool]]


def fuse(statements: Sequence[Lowered], kept: Collection[Buffer] = ()) -> list[Statement]:
    """The live statements, with loops in place of assignments. `kept` stay in memory."""
    stretches = [list(run) for _, run in itertools.groupby(statements, _is_barrier)]
    uses = Counter(b for run in stretches for b in _buffers(run)) if len(stretches) > 1 else {}
    shared = {buffer for buffer, count in uses.items() if count > 1}.union(kept)
    fused = [
        statement
        for run in stretches
        for statement in (run if _is_barrier(run[0]) else _fused(_live(run, shared)))
    ]
    _keep_in_registers(fused, shared)  # type: ignore[arg-type]
    return fused  # type: ignore[return-value]


def _is_barrier(statement: Lowered) -> bool:
    """Nothing moves past the ends of a loop's body, or of a plan."""
    return isinstance(statement, Turn | Repeat)


def _buffers(statements: Sequence[Lowered]) -> set[Buffer]:
    return {view.buffer for statement in statements for view in views_of(statement)}


def _fused(statements: Sequence[Lowered]) -> list[Statement]:
    followers = _dependencies(statements)
    groups = [run for group in _stages(followers) for run in _runs(group, statements)]
    fused: list[Statement] = []
    for group in _in_order(groups, followers):
        members = [statements[k] for k in group]
        assigns = tuple(member for member in members if isinstance(member, Assign))
        fused.append(with_fewest_axes(Loop(assigns)) if assigns else members[0])  # type: ignore[arg-type]
    return fused


def _live(statements: Sequence[Lowered], shared: set[Buffer]) -> list[Lowered]:
    needed: set[Buffer] = set()
    live = []
    for statement in reversed(statements):
        if (
            isinstance(statement, Effect)
            or statement.target.buffer in needed
            or statement.target.buffer in shared
            or not statement.target.buffer.is_temporary
        ):
            needed.update(view.buffer for view in statement.operands)
            live.append(statement)
    return live[::-1]


def _can_share_a_loop(statement: Lowered) -> bool:
    return isinstance(statement, Assign) and statement.function not in PUTS


def _dependencies(statements: Sequence[Lowered]) -> _Followers:
    followers: _Followers = [{} for _ in statements]
    # Each access is a statement's number, with its view if it touches only its own element.
    writer: dict[Buffer, tuple[int, View | None]] = {}
    readers: dict[Buffer, list[tuple[int, View | None]]] = defaultdict(list)
    effect = None

    def follow(earlier: tuple[int, View | None], number: int, view: View | None) -> None:
        if earlier[0] != number:
            after = followers[earlier[0]]
            after[number] = after.get(number, True) and view is not None and view == earlier[1]

    for number, statement in enumerate(statements):
        is_local = _can_share_a_loop(statement)
        for position, view in enumerate(statement.operands):
            is_moved = position == 0 and getattr(statement, "function", "") == "take"
            access = view if is_local and not is_moved else None
            if view.buffer in writer:
                follow(writer[view.buffer], number, access)
            readers[view.buffer].append((number, access))
        is_effect = isinstance(statement, Effect)
        if not isinstance(statement, Control):
            buffer = statement.target.buffer
            access = statement.target if is_local and not getattr(statement, "reduces", 0) else None
            for earlier in (*readers.pop(buffer, ()), writer.get(buffer, (number, None))):
                follow(earlier, number, access)
            writer[buffer] = number, access
        if effect is not None and (is_effect or buffer.is_state):
            follow((effect, None), number, None)
        effect = number if is_effect else effect
    return followers


def _stages(followers: _Followers) -> list[list[int]]:
    """The statements that are connected within a stage."""
    count = len(followers)
    depth, leader = [0] * count, list(range(count))

    def find(number: int) -> int:
        while leader[number] != number:
            leader[number] = leader[leader[number]]
            number = leader[number]
        return number

    for number in reversed(range(count)):
        after = followers[number]
        depth[number] = max((depth[k] + (not fusable) for k, fusable in after.items()), default=0)
        for later in after:
            if depth[later] == depth[number]:
                leader[find(number)] = find(later)
    groups = defaultdict(list)
    for number in range(count):
        groups[find(number)].append(number)
    return list(groups.values())


def _runs(group: list[int], statements: Sequence[Lowered]) -> Iterator[list[int]]:
    """A group cut into loops of bounded length, each of which reduces along one set of axes."""
    run: list[int] = []
    reduced = None
    for number in group:
        statement = statements[number]
        axes = None
        if isinstance(statement, Assign) and statement.reduces:
            axes = tuple(stride == 0 for stride in statement.target.strides)
        if len(run) == _MOST_FUSED or (axes and reduced and axes != reduced):
            yield run
            run, reduced = [], None
        run.append(number)
        reduced = axes or reduced
    yield run


def _in_order(groups: list[list[int]], followers: _Followers) -> Iterator[list[int]]:
    """The groups in an order that is allowed, and near that of the source, to keep caches warm."""
    by_last = {group[-1]: group for group in groups}
    group_of = {number: last for last, group in by_last.items() for number in group}
    after = {
        last: {group_of[later] for number in group for later in followers[number]} - {last}
        for last, group in by_last.items()
    }
    waiting = dict.fromkeys(by_last, 0)
    for later in (later for laters in after.values() for later in laters):
        waiting[later] += 1
    ready = sorted(last for last, count in waiting.items() if not count)
    while ready:
        last = heapq.heappop(ready)
        yield by_last[last]
        for later in after[last]:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, later)


def _keep_in_registers(statements: Sequence[Statement], shared: set[Buffer]) -> None:
    users: dict[Buffer, set[int]] = defaultdict(set)
    for number, statement in enumerate(statements):
        for view in () if isinstance(statement, Repeat) else views_of(statement):
            users[view.buffer].add(number)
    for buffer, (first, *others) in users.items():
        is_private = not others and isinstance(statements[first], Loop)
        buffer.in_registers = buffer.is_temporary and is_private and buffer not in shared
