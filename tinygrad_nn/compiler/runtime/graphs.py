"""Giving the results of a compiled call a graph: one node, whose backward pass is compiled too.

Any other derivative, such as a second one, is a compiled function of its own (`derivatives.py`).
If the call draws or writes, it runs the function again in Python instead, as `recompute` does.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...autograd import ops
from ...autograd.data import copy_in
from ...autograd.modes import current_mode
from ...autograd.op import Array
from ...autograd.tensor import Tensor, as_tensor, wrap
from ...autograd.writes import views
from ...transforms.batching import is_only_batched
from ...transforms.control import bundles
from ...transforms.control.recomputing import Recomputed, Run, generator_at
from ...transforms.control.watching import Found
from .. import machine
from ..capture.pullbacks import Pullback, outputs_in
from ..capture.recording import Interface
from .derivatives import Repeatable, derivatives_of, kept
from .program import LOCK, Program, canonical, is_overwritten


class Differentiable:
    """What all the calls of one program share."""

    def __init__(self, function: Any, interface: Interface, draws: bool, jit: Any) -> None:
        assert interface.pullback is not None
        self.pullback: Pullback = interface.pullback
        self.draws = draws
        self.look = _looking(interface)
        self.tensors = [k for k, source in enumerate(interface.sources) if source.attribute]
        self.captured = interface.captured()
        self.guards = interface.guards
        self._function = function
        writes = interface.writes or any(map(is_overwritten, interface.trace.call_arrays))
        is_pure = not (draws or writes) and self.pullback.is_closed
        captured = [*self.captured.values()]
        self.derivatives = derivatives_of(function, captured, jit) if is_pure else None

    @functools.cached_property
    def program(self) -> Program | None:
        trace = self.pullback.trace
        return trace and Program(trace, machine.host(), machine.thread_count())

    def outputs(self, /, *args: Any, **kwargs: Any) -> list[Tensor]:
        """Those of a call in Python, which must find the state that the program was made for."""
        self.guards.check_state()
        return outputs_in(self._function(*args, **kwargs), self.pullback.outputs)

    def begin(self, args: Any, kwargs: Any) -> _Call:
        """Keep what a call is about to read."""
        return _Call(self, args, kwargs)


def _looking(interface: Interface) -> Callable[[Any, Any], tuple[Any, Any, Any]]:
    """A function from arguments to each call array's owner, value and node."""
    rows = [
        (f"{owner}", f"{owner}._value", f"{owner}._node") if is_tensor else ("None", owner, "None")
        for owner, is_tensor, _ in interface.sources
    ]
    columns = (f"({''.join(f'{x}, ' for x in column)})" for column in zip(*rows, strict=True))
    return eval(f"lambda args, kwargs: ({', '.join(columns)})", dict(interface.guards.namespace))  # type: ignore[no-any-return]


class _Call(bundles.Piece):
    name = "jit"

    def __init__(self, shared: Differentiable, args: Any, kwargs: Any) -> None:
        self._shared, self._arguments = shared, (kept(args), kwargs and kept(kwargs))
        self._owners, self._read, self._nodes = shared.look(*self._arguments)
        self._state = ops.generator().bit_generator.state if shared.draws else None
        self._parents = {self._nodes[k]: self._read[k] for k in shared.pullback.sources}

    def finish(self, result: Any) -> Any:
        """Give the outputs their nodes."""
        node = bundles.bundle(self, [*self._parents], [*self._parents.values()])
        outputs = outputs_in(result, self._shared.pullback.outputs)
        self._values = [output._value for output in outputs]
        for number, output in enumerate(outputs):
            output._node = node and bundles.result(node, number, output._value)
        return result

    def _in_python(self) -> Recomputed:
        state = self._state or ops.generator().bit_generator.state
        found = [
            Found(self._owners[k], self._read[k], self._nodes[k]) for k in self._shared.tensors
        ]
        run = Run(self._shared.outputs, self._arguments, [], found)
        run.draws = lambda: itertools.repeat(generator_at(state))
        return Recomputed(run, None, self._parents)

    def reopened(self) -> Any:
        return self._in_python().reopened()

    def _repeatable(self) -> Repeatable | None:
        shared = self._shared
        if shared.derivatives is None or not (is_only_batched() and shared.guards.is_state_same()):
            return None
        found = [Found(self._owners[k], self._read[k], self._nodes[k]) for k in shared.captured]
        rest = [*self._parents], shared.pullback.outputs
        return Repeatable(shared.derivatives, self._arguments, found, *rest)

    def push(self, moved: dict[int, Array]) -> bundles.Parcel:
        return (self._repeatable() or self._in_python()).push(moved)

    def pull(self, given: bundles.Parcel) -> dict[int, Array]:
        grads, seeds = None, given.results
        is_recorded = any(isinstance(g, Tensor) for g in seeds.values())
        needs_more = is_recorded or self._shared.pullback.trace is None
        if needs_more and (repeatable := self._repeatable()):
            return repeatable.pull(given)
        if current_mode().interpreter is None:
            arrays = {k: views.array_in(g) for k, g in seeds.items()}
            with LOCK: grads = self._compiled(arrays)  # noqa: E701 # fmt: skip
        if grads is None:
            return self._in_python().pull(given)
        totals: dict[Any, Array] = dict.fromkeys(self._parents)
        for k, g in zip(self._shared.pullback.sources, grads, strict=True):
            node = self._nodes[k]  # two tensors may share one
            totals[node] = g[()] if totals[node] is None else totals[node] + g
        shares = list(totals.values())
        return dict(enumerate(self._with_graph(shares, seeds) if is_recorded else shares))

    def _with_graph(self, shares: list[Array], seeds: dict[int, Tensor]) -> list[Tensor]:
        """Gradients that can be differentiated in turn. Only if they are does Python run."""

        def again(seeds: dict[int, Tensor]) -> list[Array]:
            found = self._in_python().pull(bundles.Parcel(seeds))
            return [as_tensor(found.get(k, bundles.zeros(g))) for k, g in enumerate(shares)]

        sources: dict[Any, Array] = self._parents | {g._node: g._value for g in seeds.values()}
        sources = {node: value for node, value in sources.items() if bundles.needs_gradient(node)}
        piece = Recomputed(Run(again, ((seeds,), {}), [], []), None, sources)
        node = bundles.bundle(piece, list(sources), list(sources.values()))
        is_tracked = node is not None and current_mode().recording
        return [
            wrap(g, bundles.result(node, k, g) if node and is_tracked else None)
            for k, g in enumerate(shares)
        ]

    def _compiled(self, given: dict[int, Array]) -> Sequence[Array] | None:
        program = self._shared.program
        if program is None:
            return None
        reads = self._shared.pullback.reads
        values = [x if type(x := self._read[k]) is np.ndarray else copy_in(x) for k in reads]
        values += [given[k] if k in given else bundles.zeros(x) for k, x in enumerate(self._values)]
        arrays = [np.require(x, None, ["C", "A", "E"]).view(canonical(x.dtype)) for x in values]
        arrays += [
            np.empty(x.var.shape, canonical(x.var.dtype))
            for x in program.call_arrays[len(values) :]
        ]
        bits = ops.generator().bit_generator
        now = bits.state if self._state else None
        try:
            if self._state:
                bits.state = self._state
            status = program.run(arrays)
            while status > 0 and (position := program.serve(status)):
                status = program.resume(arrays, position, 1)
        finally:
            if now:
                bits.state = now
            program.tapes.release()
        return None if status else arrays[len(values) :]
