"""From a trace of ops to statements on buffers. An op with no rule here runs in NumPy."""

from __future__ import annotations

from ...autograd import ops
from ...transforms.trace import Step, Trace, Var
from ..ir import Call, Lowered
from ..machine import Machine
from ..views import Buffer, View, dense, temporary
from . import draws, elementwise, indexing, layout, products, reductions
from .commit import commit, deferred_writes
from .context import Lowering, Rule, UnsupportedError
from .orders import Orders

RULES: dict[ops.Op, Rule] = {
    **elementwise.RULES,
    **layout.RULES,
    **reductions.RULES,
    **indexing.RULES,
    **products.RULES,
    **draws.RULES,
}


def lower(trace: Trace, machine: Machine) -> list[Lowered]:
    """Statements that compute the trace, and then write its results and its new state."""
    context = Lowering(machine, Orders(trace))
    buffers = []
    for number, call_array in enumerate(trace.call_arrays):
        var = call_array.var
        buffers.append(Buffer(var.dtype, var.size, call_array=number, is_state=call_array.is_state))
        if call_array.before is not None:
            context.views[call_array.before] = dense(buffers[-1], var.shape)
    deferred = deferred_writes(trace)
    puts = {}
    for step in trace.steps:
        if step.out in deferred and (put := _attempt(context, indexing.prepare_put, step)):
            puts[step.out] = put
            continue
        if step.out.parts or step.op is ops.result:
            _several(context, step)
            continue
        view = _attempt(context, RULES.get(step.op), step) or _call(context, step)
        context.views[step.out] = view
        context.orders.settle(step.out, view)
    return commit(context, trace.call_arrays, buffers, puts)


def _several(context: Lowering, step: Step) -> None:
    """Each result gets a view under its own name, where `ops.result` then finds it."""
    if step.op is ops.result:
        results, k = step.arguments
        context.views[step.out] = context.views[results.parts[k]]
        return
    context.views[step.out.parts[0]] = _call(context, step)
    for k, var in enumerate(step.out.parts[1:], 1):
        context.views[var] = temporary(var.shape, var.dtype)
        context.statements.append(Call(ops.result, (k,), context.views[var], ()))


def _attempt(context: Lowering, rule: Rule | None, step: Step) -> ops.Array:
    if rule is None or not all(var.size for var in (*step.inputs, step.out)):
        return None
    try:
        return rule(context, step, *map(context.view_of, step.arguments))
    except UnsupportedError:
        return None


def _call(context: Lowering, step: Step) -> View:
    arguments = tuple(View if isinstance(x, Var) else x for x in step.arguments)
    operands = [context.view_of(var) for var in step.inputs]
    # NumPy is shown only the program's own memory, whose address never changes.
    operands = [x if x.buffer.call_array is None else context.copy(x) for x in operands]
    first, *_ = step.out.parts or [step.out]
    target = temporary(first.shape, first.dtype)
    context.statements.append(Call(step.op, arguments, target, tuple(operands)))
    return target
