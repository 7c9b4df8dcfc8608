"""From a trace of ops to statements on buffers. An op with no rule here runs in NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ...autograd import ops
from ...transforms.trace import END, Step, Trace, Var
from ..ir import Call, Lowered
from ..machine import Machine
from ..views import Buffer, View, dense, temporary
from . import complex_numbers, draws, elementwise, indexing, layout, linalg, products, reductions
from .commit import commit, deferred_writes
from .context import Lowering, Rule, UnsupportedError
from .loops import lower_loop
from .repeats import LONG, Repeats, is_long
from .scope import Scope

RULES: dict[ops.Op, Rule] = {
    **elementwise.RULES,
    **layout.RULES,
    **reductions.RULES,
    **indexing.RULES,
    **products.RULES,
    **linalg.RULES,
    **draws.RULES,
}


def lower(trace: Trace, machine: Machine) -> list[Lowered]:
    """Statements that compute the trace, and then write its results and its new state."""
    scope = Scope(
        machine, trace._replace(steps=trace.steps[-LONG:]) if is_long(trace.steps) else trace
    )
    repeats = Repeats(scope, trace, _lower_steps)
    buffers = []
    for number, call_array in enumerate(trace.call_arrays):
        var = call_array.var
        buffers.append(Buffer(var.dtype, var.size, call_array=number, is_state=call_array.is_state))
        if call_array.before is not None:
            scope.views[call_array.before] = dense(buffers[-1], var.shape)
        if call_array.after is not None:
            scope.overwritten.add(buffers[-1])
    deferred, puts = deferred_writes(trace), {}
    for is_deferred, steps in itertools.groupby(trace.steps, lambda step: step.out in deferred):
        for step in steps if is_deferred else ():
            if put := _attempt(scope, indexing.prepare_put, step):
                puts[step.out] = put
            else:
                _lower_steps(scope, [step])
        rest = list(steps)
        if is_long(rest):
            repeats.lower(rest)
        else:
            _lower_steps(scope, rest)
    return commit(scope, trace.call_arrays, buffers, puts)


def _lower_steps(scope: Scope, steps: Sequence[Step]) -> None:
    for step in steps:
        if step.op is END:
            lower_loop(scope, step, _lower_steps)
        elif step.out not in scope.views:  # as a loop's results are by now
            is_complex = any(map(ops.is_complex, (*step.inputs, step.out)))
            rule = (complex_numbers.RULES if is_complex else RULES).get(step.op)
            made = _attempt(scope, rule, step) or _call(scope, step)
            for var, view in (
                zip(step.out.parts, made, strict=True) if step.out.parts else [(step.out, made)]
            ):
                scope.views[var] = view
                scope.orders.settle(var, view)


def _attempt(context: Lowering, rule: Rule | None, step: Step) -> ops.Array:
    inputs = () if step.op is ops.concatenate else step.inputs
    if rule is None or not all(var.size for var in (*inputs, *(step.out.parts or [step.out]))):
        return None
    try:
        return rule(context, step, *map(context.view_of, step.arguments))
    except UnsupportedError:
        return None


def _call(context: Lowering, step: Step) -> ops.Array:
    arguments = tuple(View if isinstance(x, Var) else x for x in step.arguments)
    operands = [context.view_of(var) for var in step.inputs]
    first, *others = [temporary(var.shape, var.dtype) for var in step.out.parts or [step.out]]
    context.call(step.op, arguments, first, operands)
    context.statements += [Call(ops.result, (k,), view, ()) for k, view in enumerate(others, 1)]
    return [first, *others] if step.out.parts else first
