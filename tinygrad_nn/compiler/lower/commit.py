"""The end of a program: writing its results and its new state to the call's arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from ...autograd import ops
from ...transforms.trace import CallArray, Trace, Var, all_steps
from ..ir import Effect, Lowered, views_of
from ..views import Buffer, View, dense
from .context import Lowering


def deferred_writes(trace: Trace) -> set[Var]:
    """Item assignments into state that nothing reads back, such as `log[i] = loss`."""
    if not any(step.op is ops.setitem for step in trace.steps):
        return set()
    uses = Counter(var for step in all_steps(trace.steps) for var in step.inputs)
    uses.update(call_array.after for call_array in trace.call_arrays if call_array.after)
    changes = {(call_array.before, call_array.after) for call_array in trace.call_arrays}
    return {
        step.out
        for step in trace.steps
        if step.op is ops.setitem
        and uses[step.out] == 1
        and (step.arguments[0], step.out) in changes
    }


def commit(
    context: Lowering,
    call_arrays: Sequence[CallArray],
    buffers: Sequence[Buffer],
    puts: Mapping[Var, Callable[[], None]],
) -> list[Lowered]:
    """All the statements, followed by those that fill the call arrays."""
    statements = context.statements
    effects = [k for k, statement in enumerate(statements) if isinstance(statement, Effect)]
    early = {v.buffer for s in statements[: max(effects, default=-1) + 1] for v in views_of(s)}
    copies: list[tuple[View, View]] = []
    for call_array, buffer in zip(call_arrays, buffers, strict=True):
        if call_array.after is None or call_array.after in puts:
            continue
        source, target = context.view_of(call_array.after), dense(buffer, call_array.var.shape)
        made = source.buffer
        is_whole = made.is_temporary and made.size == buffer.size and source[1:] == target[1:]
        if is_whole and call_array.before is None and made not in early:
            made.call_array, made.is_state = (
                buffer.call_array,
                buffer.is_state,
            )  # compute it where it is due
        else:
            is_overwritten = (
                made.call_array is not None and call_arrays[made.call_array].after is not None
            )
            copies.append((context.copy(source) if is_overwritten else source, target))
    for source, target in copies:
        context.copy(source, target)
    for put in puts.values():
        put()
    return statements
