"""The trace of a compiled call's backward pass, for when a result meets `backward()` outside."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...autograd import ops, trees
from ...autograd.graph import Node
from ...autograd.modes import call_in_mode
from ...autograd.tensor import Tensor, apply, as_tensor, wrap
from ...autograd.writes import views
from ...transforms.control import bundles
from ...transforms.trace import CallArray, Trace, Var, all_steps, without_dead_steps
from .tracer import Tracer


class Pullback(NamedTuple):
    """The backward pass of a call. Its trace computes the call again, and then the gradients.

    `outputs` are leaves of the result, by number, and whether each is a view of the real output.
    `sources` are the call arrays whose tensors get a gradient. The trace takes the arrays at
    `reads`, and a gradient for each output. With no trace, Python has to do the work.
    """

    outputs: list[tuple[int, bool]]
    sources: list[int]
    reads: list[int]
    trace: Trace | None
    is_closed: bool  # every gradient goes to one of `sources`


def outputs_in(result: Any, places: Sequence[tuple[int, bool]]) -> list[Tensor]:
    leaves = [result] if type(result) is Tensor else trees.leaves(result)
    return [views.origin(leaves[k])[0] if is_view else leaves[k] for k, is_view in places]


def trace_pullback(
    tracer: Tracer, result: Any, places: list[tuple[int, bool]], call_arrays: Sequence[CallArray]
) -> Pullback:
    """Go on with a trace, from the results of its call back to the older tensors."""
    numbers = {call_array.before: k for k, call_array in enumerate(call_arrays)}
    cells = [cell for cell in tracer.cells.values() if bundles.needs_gradient(cell.node)]
    outputs = tracer.trace(lambda: [apply(ops.identity, x) for x in outputs_in(result, places)])
    border = bundles.Border(tracer.start)
    nodes = border.enclosed([x._node for x in outputs], lambda node: False)
    entries = {node.parents[0]: node for node in nodes if border.is_entry(node)}
    cells = [cell for cell in cells if cell.node in entries]
    is_closed = entries.keys() <= {cell.node for cell in cells}
    in_python = Pullback(places, [numbers[cell.var] for cell in cells], [], None, is_closed)
    if len(cells) != len(entries) or tracer.has_users_ops:  # their rules' state is not guarded
        return in_python
    seeds = [tracer.unknown(np.ones(x.shape, x.dtype)) for x in outputs]

    def backward() -> list[Var | None]:
        pairs: list[tuple[Any, Tensor]] = [
            (x._node, wrap(seed)) for x, (seed, _) in zip(outputs, seeds, strict=True)
        ]
        grads: dict[Node, Any] = call_in_mode(bundles.gradients, nodes, pairs, recording=False)
        found = [as_tensor(grads[entries[cell.node]]) for cell in cells]
        for g in found if len(outputs) > 1 else ():  # an output that is not used may give 0 * inf
            ops.require(g == g, g, FloatingPointError, "{}")
        return [tracer.var_of(g._value) for g in found]

    try:
        grads = [CallArray(None, var) for var in tracer.trace(backward)]
    except Exception:  # it is raised again if a gradient is ever asked for
        return in_python
    steps = without_dead_steps(Trace(grads, tracer.steps)).steps
    used = {var for step in all_steps(steps) for var in step.inputs} | {x.after for x in grads}
    reads = [k for var, k in numbers.items() if var is not None and var in used]
    given = [*(call_arrays[k].before for k in reads), *(var for _, var in seeds)]
    trace = Trace([*(CallArray(var, None) for var in given), *grads], steps)
    return in_python._replace(reads=reads, trace=trace)
