"""One traced call, from its arguments to a trace and the Python that surrounds it."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...autograd import trees
from ...autograd.fast.registry import IS_ON
from ...autograd.modes import MODE, SCOPE, current_mode
from ...autograd.op import Op
from ...autograd.safety.values import without_graph
from ...autograd.tensor import Tensor, wrap
from ...autograd.writes import views
from ...autograd.writes.leaves import stored_gradient, stored_value
from ...transforms.control.bundles import needs_gradient
from ...transforms.trace import CallArray, Trace, UnstagedError, Var, without_dead_steps
from ..errors import JitError, refusal
from ..patches import patches
from .aliases import SharedElementsError, live_views, view_again
from .arguments import Arguments, is_record
from .computed import follow_arrays
from .effects import Effects
from .guards import ABSENT, ATOMS, Guard, Guards, own_node
from .observer import Observer, may_be_debugged
from .pullbacks import Pullback, trace_pullback
from .quick import QuickTracer
from .reader import Reader
from .state import Depth, StateFinder
from .tracer import GradCell, Tracer

NO_GRAPH = (
    "it is the result of a compiled step that itself uses .grad, or changes a parameter. Call "
    "backward() inside that step, or .detach() the result"
)


class Source(NamedTuple):
    """Where a call array is found. `owner` is an expression; a result has none."""

    owner: str | None
    attribute: str = ""  # "_value" of a tensor, "grad" of a node, or none for a raw argument
    about: str = "a result"


class _Tracer(QuickTracer):
    """Lets code that has put the hook out of action see values, and then distrusts the trace."""

    observer: Observer

    def reveal(self, tensor: Tensor, how: str) -> None:
        if self.is_unwatched or self.observer.check_watching():
            super().reveal(tensor, how)


class _DebuggedTracer(Tracer):
    """Also notices ops that are typed at a debugger's prompt, which costs time."""

    observer: Observer

    def reveal(self, tensor: Tensor, how: str) -> None:
        if self.observer.check_watching():
            super().reveal(tensor, how)

    def touch(self, tensor: Tensor) -> None:
        if not self.observer.check_watching() and not self.is_guessing:
            self.replayed = False  # so that loops show their true values
        super().touch(tensor)


class Recording:
    """Runs a function under the tracer, within `protect`. Call `keep` or `undo` afterwards.

    `effects` are the call's changes to Python state.
    """

    def __init__(
        self, args: Any, kwargs: Any, suspects: Collection[str] = (), is_eager: bool = False
    ) -> None:
        self._call = {"args": args, "kwargs": kwargs, "mode": current_mode()}
        self._suspects = suspects
        self._pins_views, self._is_eager = False, is_eager
        self._start()

    def _start(self) -> None:
        self.guards = Guards()
        patches().watch_new_modules()
        self._patches = patches().now()
        needs_hook = self._patches or may_be_debugged()  # the engine's own code may call others'
        self._tracer: Any = (_DebuggedTracer if needs_hook else _Tracer)(self._is_eager)
        self._tracer.has_users_ops = any(patch.op for patch in self._patches)
        self._finder = StateFinder(self.guards, self._tracer.cells)
        self._reader = Reader(self._finder)
        self._observer = self._tracer.observer = Observer(self._reader, self._suspects)
        self._observer.patches = [] if self._is_eager else self._patches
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

    def run(self, function: Callable[..., Any], takes_users_ops: bool = True) -> Recording:
        """Make the call."""
        while True:
            self._tracer.takes_users_ops = takes_users_ops
            try:
                self._run(function)
                if self.can_be_replayed or not self._tracer.is_guessing:
                    return self
                self._is_eager = True  # the call has to stand, and so needs true values
            except SharedElementsError:
                self._pins_views = True
            except UnstagedError as error:
                raise JitError(refusal(*error.args)) from None
            except Exception:
                if not (self._tracer.is_guessing and self._tracer.has_failed):
                    raise
                self._is_eager = True
            self.undo()
            self._start()

    def _run(self, function: Callable[..., Any]) -> None:
        tracer, finder, observer = self._tracer, self._finder, self._observer
        args, kwargs, mode = self._call.values()
        self.guards.add(f"mode.recording is {mode.recording}", "tn.no_grad()")
        self._guard_patches()
        self._arguments = arguments = Arguments(args, kwargs, tracer, finder, self._pins_views)
        shapes = arguments.shapes()
        self._reader.has_stand_ins = bool(arguments.stand_ins)
        follow_arrays(tracer, arguments.stand_ins)
        self._reader.call(function, arguments.args, arguments.kwargs)
        self._result = tracer.trace(self._observed, function)
        self.line = observer.culprit
        arguments.views.check(tracer.written)
        tracer.check_refusals()
        tracer.check_generator()
        arguments.check_unchanged(self.line)
        self._check_cells()
        finder.finish()
        patches().watch_new_modules()
        self.effects = Effects(self.guards, shapes, **self._call)
        self._broken = self.effects.broken
        known = finder.reached.keys() | {id(tensor) for _, tensor in arguments.tensors}
        # Gradients that the call found only as `leaf.grad`, which is where the next one will.
        self._handles = {id(cell.handle) for cell in tracer.grads.values()} - known
        self._writes = [self._write(guard) for guard in self.effects.broken]

    def _guard_patches(self) -> None:
        name, watch = self.guards.name, patches()
        found = name(self._patches)
        test = f"{name(watch.stamp.is_as_seen)}() and {name(watch.latest)}[0] is {found}"
        test = f"({test} or {name(watch.now)}() is {found})"
        self.guards.add(test, "a function of NumPy or of this library")
        for patch in self._patches:
            self._finder.follow(patch.value, patch.title, Depth.LOOSE, is_named=False)

    def _observed(self, function: Callable[..., Any]) -> Any:
        try:
            return self._observer.call(function, self._arguments.args, self._arguments.kwargs)
        finally:
            self._context = contextvars.copy_context()

    def _context_changes(self) -> list[tuple[contextvars.ContextVar[Any], Any]]:
        before = self._finder.context
        changes = ((k, v) for k, v in self._context.items() if before.get(k, ABSENT) is not v)
        return [change for change in changes if change[0] not in (MODE, SCOPE, IS_ON)]

    @property
    def can_be_replayed(self) -> bool:
        """Whether a program could do all that the call did."""
        is_whole = self._observer.saw_all and not (self._tracer.has_failed or self._is_eager)
        return is_whole and all(self._writes) and not self._context_changes()

    @property
    def is_differentiable(self) -> bool:
        """Whether the results can keep a graph. A training step's would hold the old weights."""
        tracer = self._tracer
        trained = (key for key, cell in tracer.cells.items() if needs_gradient(cell.node))
        return not tracer.grads and tracer.written.isdisjoint(trained)

    @property
    def is_pure(self) -> bool:
        """Whether a program could repeat the call, and would draw nothing and change nothing."""
        has_effects = self._tracer.written or self._writes or self._tracer.before.has_drawn()
        return self.can_be_replayed and self.is_differentiable and not has_effects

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

        live, made = live_views(self._result, self._is_older), self._arguments.views.originals()

        def cut(leaf: Any) -> Any:
            if isinstance(leaf, trees.BRANCHES) or (is_record(leaf) and not self._is_older(leaf)):
                return trees.map_branches(cut, leaf)
            if id(leaf) in made or not isinstance(leaf, Tensor) or self._is_older(leaf):
                return made.get(id(leaf), leaf)
            if id(leaf) in live:
                root, steps = views.origin(leaf)
                return view_again(cut(root), leaf._source.is_constant, steps)
            made[id(leaf)] = wrap(leaf._value, leaf._node if leaf.requires_grad else None)
            if leaf.requires_grad and not self.is_differentiable:
                made[id(leaf)] = without_graph(leaf._value, NO_GRAPH)
            return made[id(leaf)]

        return cut(self._result)

    def _is_older(self, value: Any) -> bool:
        is_cell = id(value) in self._tracer.cells and id(value) not in self._handles
        return is_cell or id(value) in self._arguments.pinned or id(value) in self._finder.reached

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
        self._places |= self._arguments.pinned
        self._live = live_views(self._result, self._is_older)
        made.result = self._expression(self._result, made)
        if made.names.keys() == {id(self._result)}:
            made.lone_result = len(made.sources) - 1
            made.has_lost_graph = self._result.requires_grad and not self.is_differentiable
        made.trace = without_dead_steps(Trace(made.trace.call_arrays, tracer.steps))
        if not self.is_differentiable:
            guards.add("not mode.transforming", "a transform")
        elif outputs := self._outputs():
            made.pullback = trace_pullback(tracer, self._result, outputs, made.trace.call_arrays)
        return made

    def _outputs(self) -> list[tuple[int, bool]]:
        """Where the new tensors that have a graph are among the leaves of the result."""
        found = {}
        for number, leaf in enumerate(trees.leaves(self._result)):
            if isinstance(leaf, Tensor) and leaf.requires_grad and not self._is_older(leaf):
                owner = views.origin(leaf)[0] if id(leaf) in self._live else leaf
                if not self._is_older(owner):
                    found[id(owner)] = number, owner is not leaf
        return list(found.values())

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
        var: Var | None = self._tracer.var_of(tensor._value)
        if var is None:
            what = "a tensor that was computed out of its sight, as on another thread"
            raise JitError(refusal(what, "Compute it in the function itself", self.line))
        if var.loop is not None:
            what = "a tensor that was made inside a loop or a branch, and kept"
            raise JitError(refusal(what, "Return it from the body", self.line))
        return var

    def _expression(self, value: Any, made: Interface) -> str:
        """Python that makes this result afresh."""
        name = self.guards.name
        if isinstance(value, ATOMS) or self._is_older(value):
            return self._place(value)
        if id(value) in self._live:
            root, steps = views.origin(value)
            parts = [root, value._source.is_constant, steps]
            return f"{name(view_again)}(*{self._expression(parts, made)})"
        if isinstance(value, Tensor):
            if id(value) not in made.names:  # one that is returned twice is one tensor
                array = made.add(CallArray(None, self._var(value)), Source(None))
                array += "" if value.ndim else "[()]"
                tensor = f"{name(wrap)}({array})"
                if value.requires_grad and not self.is_differentiable:
                    tensor = f"{name(without_graph)}({array}, {name(NO_GRAPH)})"
                made.names[id(value)] = f"result{len(made.names)}"
                return f"({made.names[id(value)]} := {tensor})"
            return made.names[id(value)]
        if isinstance(value, Op) or value is ...:  # in the steps of a view
            return name(value)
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
        if is_record(value):
            items = self._expression(tuple(trees.items(value).values()), made)
            return f"{name(_record_like)}({name(trees.map_branches(type, value))}, {items})"
        cure = "Return tensors, alone or in lists, tuples, dicts and dataclasses"
        raise JitError(refusal(f"a result of type {type(value).__name__}", cure, self.line))


def _record_like(record: Any, items: Iterable[Any]) -> Any:
    remaining = iter(items)
    return trees.map_branches(lambda _: next(remaining), record)


class Interface:
    """A trace, with the Python expressions that join it to a call."""

    def __init__(self, guards: Guards, writes: list[str]) -> None:
        self.guards = guards
        self.trace = Trace([], [])
        self.sources: list[Source] = []
        self.writes = writes  # statements to run after a call that succeeds
        self.result = "None"
        self.lone_result: int | None = None  # its call array, if it is one new tensor
        self.has_lost_graph = False  # which is said of that tensor
        self.pullback: Pullback | None = None  # if some results have a graph
        self.names: dict[int, str] = {}  # of the tensors in the result
        self.is_steady = not writes  # a call leaves its own guards true

    def captured(self) -> dict[int, Tensor]:
        """The tensors that are read other than as arguments, by their call array."""
        named, sources = self.guards.namespace, enumerate(self.sources)
        return {k: named[x] for k, (x, held, _) in sources if held == "_value" and x in named}

    def add(self, call_array: CallArray, source: Source) -> str:
        """Add a call array, and give an expression for it."""
        self.trace.call_arrays.append(call_array)
        self.sources.append(source)
        return f"arrays[{len(self.sources) - 1}]"
