"""The end of a program: writing its results and its new state to the call's arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from ...autograd import ops
from ..ir import Effect, Lowered, views_of
from ..trace import Port, Trace, Var
from ..views import Buffer, View, dense
from .context import Lowering


def deferred_writes(trace: Trace) -> set[Var]:
    """Item assignments into state that nothing reads back, such as `log[i] = loss`."""
    uses = Counter(var for step in trace.steps for var in step.inputs)
    uses.update(port.after for port in trace.ports if port.after)
    changes = {(port.before, port.after) for port in trace.ports}
    return {
        step.out
        for step in trace.steps
        if step.op is ops.setitem
        and uses[step.out] == 1
        and (step.arguments[0], step.out) in changes
    }


def commit(
    context: Lowering,
    ports: Sequence[Port],
    buffers: Sequence[Buffer],
    puts: Mapping[Var, Callable[[], None]],
) -> list[Lowered]:
    """All the statements, followed by those that fill the ports."""
    statements = context.statements
    effects = [k for k, statement in enumerate(statements) if isinstance(statement, Effect)]
    early = {v.buffer for s in statements[: max(effects, default=-1) + 1] for v in views_of(s)}
    copies: list[tuple[View, View]] = []
    for port, buffer in zip(ports, buffers, strict=True):
        if port.after is None or port.after in puts:
            continue
        source, target = context.view_of(port.after), dense(buffer, port.var.shape)
        made = source.buffer
        is_whole = made.is_temporary and made.size == buffer.size and source[1:] == target[1:]
        if is_whole and port.before is None and made not in early:
            made.port, made.is_state = buffer.port, buffer.is_state  # compute it where it is due
        else:
            is_overwritten = made.port is not None and ports[made.port].after is not None
            copies.append((context.copy(source) if is_overwritten else source, target))
    for source, target in copies:
        context.copy(source, target)
    for put in puts.values():
        put()
    return statements
