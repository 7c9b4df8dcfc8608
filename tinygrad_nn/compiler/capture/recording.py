"""One traced call, from its arguments to a trace and the Python that surrounds it."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from ...autograd import trees
from ...autograd.backward import stored_gradient, stored_value
from ...autograd.modes import changed_mode, current_mode
from ...autograd.tensor import Tensor, without_graph, wrap
from ...transforms.trace import CallArray, Trace, Var, without_dead_steps
from ..errors import JitError, refusal
from .arguments import Arguments
from .effects import Effects
from .guards import ABSENT, ATOMS, Guard, Guards, own_node
from .observer import Observer, may_be_debugged
from .reader import Reader
from .state import StateFinder
from .tracer import GradCell, Tracer

NO_GRAPH = (
    "it is the result of a compiled function. Call backward() inside that function, or compile "
    "the derivative, as in tn.jit(tn.grad(f))"
)


class Source(NamedTuple):
    """Where a call array is found. `owner` is an expression; a result has none."""

    owner: str | None
    attribute: str = ""  # "_value" of a tensor, "grad" of a node, or none for a raw argument
    about: str = "a result"


class _Tracer(Tracer):
    """Lets a debugger that has stopped in the call see values, and then distrusts the trace."""

    observer: Observer

    def reveal(self, tensor: Tensor, how: str) -> None:
        if self.observer.check_watching():
            super().reveal(tensor, how)


class _DebuggedTracer(_Tracer):
    """Also notices ops that are typed at a prompt. That costs time, so it needs a reason."""

    def touch(self, tensor: Tensor) -> None:
        self.observer.check_watching()
        super().touch(tensor)


class Recording:
    """Runs a function under the tracer, within `protect`. Call `keep` or `undo` afterwards.

    `effects` are the call's changes to Python state.
    """

    def __init__(self, args: Any, kwargs: Any, suspects: Collection[str] = ()) -> None:
        self.guards = Guards()
        self._tracer = _DebuggedTracer() if may_be_debugged() else _Tracer()
        self._finder = StateFinder(self.guards)
        self._reader = Reader(self._finder)
        self._observer = self._tracer.observer = Observer(self._reader, suspects)
        self._call = {"args": args, "kwargs": kwargs, "mode": current_mode()}
        self._context = contextvars.copy_context()
        self._broken: list[Guard] | None = None
        self._is_over = False

    def protect(self, action: Callable[[], Any]) -> Any:
        """Do something that runs the call, and undo the call if that raises."""
        try:
            try:
                return action()
            except BaseException:
                self.undo()
                raise
        except KeyboardInterrupt:  # it may have come in the middle of undoing
            self.undo()
            raise

    def run(self, function: Callable[..., Any]) -> Recording:
        """Make the call."""
        tracer, finder, observer = self._tracer, self._finder, self._observer
        args, kwargs, mode = self._call.values()
        for setting in ("recording", "updating"):
            self.guards.add(f"mode.{setting} is {getattr(mode, setting)}", "tn.no_grad()")
        self._arguments = arguments = Arguments(args, kwargs, tracer, finder)
        shapes = arguments.shapes()
        self._reader.call(function, arguments.args, arguments.kwargs)
        # In a context of its own, no mode that the call enters can outlast it.
        self._result = self._context.run(self._traced, function)
        self.line = observer.culprit
        tracer.check_refusals()
        tracer.check_generator()
        arguments.check_unchanged(self.line)
        self._check_cells()
        finder.finish()
        self.effects = Effects(self.guards, shapes, **self._call)
        self._broken = self.effects.broken
        known = finder.reached.keys() | {id(tensor) for _, tensor in arguments.tensors}
        # Gradients that the call found only as `leaf.grad`, which is where the next one will.
        self._handles = {id(cell.handle) for cell in tracer.grads.values()} - known
        self._writes = [self._write(guard) for guard in self.effects.broken]
        return self

    def _traced(self, function: Callable[..., Any]) -> Any:
        with changed_mode(interpreter=self._tracer):
            return self._observer.call(function, self._arguments.args, self._arguments.kwargs)

    def _context_changes(self) -> list[tuple[contextvars.ContextVar[Any], Any]]:
        before = self._finder.context
        return [(k, v) for k, v in self._context.items() if before.get(k, ABSENT) is not v]

    @property
    def can_be_replayed(self) -> bool:
        """Whether a program could do all that the call did."""
        is_whole = self._observer.saw_all and not self._tracer.has_failed
        return is_whole and all(self._writes) and not self._context_changes()

    def _write(self, guard: Guard) -> str | None:
        """Python that repeats a side effect, if that was to set a flag or the like."""
        if guard.read is None or guard.write is None:
            return None
        if not self._reader.may_have_written(guard.about):
            return None
        try:
            value = guard.read()
        except (AttributeError, LookupError, ValueError):  # it was deleted
            return None
        is_lasting = isinstance(value, ATOMS) or id(value) in self._finder.reached
        return f"{self.guards.name(guard.write)}({self.guards.name(value)})" if is_lasting else None

    def _check_cells(self) -> None:
        for tensor, _, node, _ in self._tracer.cells.values():
            if tensor._node is not node and not tensor.is_leaf:
                what = "storing a value that has a gradient in a tensor from outside the function"
                raise JitError(refusal(what, "Store its .detach()", self.line))

    def undo(self) -> None:
        """Put back the hooks, the tensors and the Python state. It can be cut short and rerun."""
        if self._is_over:
            return
        self._observer.stop()
        if self._broken is None:
            self._broken = self.guards.broken(self.guards.all, **self._call)
        self._tracer.undo()
        for guard in self._broken:
            if guard.undo is not None:
                guard.undo()
        self._is_over = True

    def keep(self) -> Any:
        """Let the call stand as an eager one, and give its result."""
        for variable, value in self._context_changes():
            variable.set(value)

        def cut(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor) or self._is_older(leaf):
                return leaf
            return without_graph(leaf._value, NO_GRAPH) if leaf.requires_grad else wrap(leaf._value)

        return trees.map_leaves(cut, self._result)

    def _is_older(self, value: Any) -> bool:
        is_cell = id(value) in self._tracer.cells and id(value) not in self._handles
        return is_cell or id(value) in self._finder.reached

    def interface(self) -> Interface:
        """What the call reads, writes and returns. Ask before `undo`."""
        tracer, guards = self._tracer, self.guards
        given = {id(tensor) for _, tensor in self._arguments.tensors}
        reached = {key for key, value in self._finder.reached.items() if isinstance(value, Tensor)}
        cells = {key: cell for key, cell in tracer.cells.items() if key not in self._handles}
        self._places = self._arguments.guard_tensors(reached | cells.keys() - given)
        made = Interface(guards, [write for write in self._writes if write])
        for place, var in self._arguments.arrays:
            made.add(CallArray(var, None), Source(place, "", place))
        node_places = {}
        for key, (tensor, _, node, var) in cells.items():
            place = self._place(tensor)
            if key in self._places:
                own = own_node(node)
                node_places[own] = f"{place}._node" if own is node else f"own_node({place}._node)"
            elif key not in reached:
                guards.expect_node(tensor, node, "requires_grad of a tensor")
            after = self._var(tensor)
            call_array = CallArray(var, None if after is var else after, is_state=True)
            made.add(call_array, Source(place, "_value", self._places.get(key, "a tensor")))
        for node, cell in tracer.grads.items():
            self._add_gradient(made, cell, node_places.get(node) or guards.name(node))
        made.result = self._expression(self._result, made)
        made.trace = without_dead_steps(Trace(made.trace.call_arrays, tracer.steps))
        return made

    def _add_gradient(self, made: Interface, cell: GradCell, place: str) -> None:
        node, found, was_read, handle = cell
        if was_read:
            test = f"{place}.grad is {'not ' * (found is not None)}None"
            self.guards.add(test, "whether a gradient is None")
        old = None if handle is None else self._tracer.cells[id(handle)].var
        new = None if node.grad is None else self._var(wrap(stored_value(node)))
        if handle is not None and (self._is_older(handle) or self._var(handle) is not old):
            # Others may hold the gradient as a tensor, so that tensor is what is read and written.
            if self._is_older(handle):
                self.guards.add(f"{place}.grad is {self._place(handle)}", "a gradient")
            else:
                owner = f"{self.guards.name(stored_gradient)}({place})"
                call_array = CallArray(old, self._var(handle), is_state=True)
                made.add(call_array, Source(owner, "_value", "a gradient"))
            if node.grad is handle:
                return
            old, made.is_steady = None, False
        if old or new:
            call_array = CallArray(old, None if new is old else new, is_state=True)
            made.add(call_array, Source(place, "grad", "a gradient"))
        if new is None and not (was_read and found is None):
            made.writes.append(f"{place}.grad = None")
        made.is_steady &= not was_read or (found is None) == (new is None)

    def _place(self, value: Any) -> str:
        return self._places.get(id(value)) or self.guards.name(value)

    def _var(self, tensor: Tensor) -> Var:
        var = self._tracer.var_of(tensor._value)
        if var is None:
            what = "a tensor that was computed out of its sight, as on another thread"
            raise JitError(refusal(what, "Compute it in the function itself", self.line))
        return var

    def _expression(self, value: Any, made: Interface) -> str:
        """Python that makes this result afresh."""
        name = self.guards.name
        if isinstance(value, ATOMS) or self._is_older(value):
            return self._place(value)
        if isinstance(value, Tensor):
            array = made.add(CallArray(None, self._var(value)), Source(None))
            array += "" if value.ndim else "[()]"
            if value.requires_grad:
                return f"{name(without_graph)}({array}, {name(NO_GRAPH)})"
            return f"{name(wrap)}({array})"
        if type(value) is np.ndarray and value.dtype != object:
            return f"{name(value.copy())}.copy()"
        if isinstance(value, dict) and type(value).__name__ in ("dict", "OrderedDict"):
            pairs = (f"{name(k)}: {self._expression(v, made)}" for k, v in value.items())
            return f"{name(type(value))}({{{', '.join(pairs)}}})"
        if isinstance(value, list | tuple):
            items = "".join(f"{self._expression(item, made)}, " for item in value)
            kind = type(value)
            return (
                f"({items})"
                if kind is tuple
                else f"{name(getattr(kind, '_make', kind))}([{items}])"
            )
        cure = "Return tensors, alone or in lists, tuples and dicts"
        raise JitError(refusal(f"a result of type {type(value).__name__}", cure, self.line))


class Interface:
    """A trace, with the Python expressions that join it to a call."""

    def __init__(self, guards: Guards, writes: list[str]) -> None:
        self.guards = guards
        self.trace = Trace([], [])
        self.sources: list[Source] = []
        self.writes = writes  # statements to run after a call that succeeds
        self.result = "None"
        self.is_steady = not writes  # a call leaves its own guards true

    def add(self, call_array: CallArray, source: Source) -> str:
        """Add a call array, and give an expression for it."""
        self.trace.call_arrays.append(call_array)
        self.sources.append(source)
        return f"arrays[{len(self.sources) - 1}]"
