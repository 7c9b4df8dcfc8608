"""`vmap`: run a function once for a whole batch, as if on each element.

Inside, a tensor shows the shape of one element, and hides a tensor that has the batch as its
first axis. The interpreter turns each op on the first kind into ops on the second.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from .. import maths
from ..autograd import ops, trees
from ..autograd.data import HiddenValueError
from ..autograd.graph import Node, next_number
from ..autograd.interpreter import Interpreter
from ..autograd.modes import current_mode, interpreters
from ..autograd.op import Array, Op, Shape
from ..autograd.safety.anomaly import users_line
from ..autograd.safety.undo import collect_cycles
from ..autograd.safety.weak_undo import WeakSnapshot
from ..autograd.several import results_of
from ..autograd.tensor import Tensor, as_tensor, record, wrap
from ..autograd.writes import views
from ..autograd.writes.assignment import as_it_is
from ..maths.arguments import one_axis
from . import batch_rules
from .lists import FromList, is_branch


class Batched(ops.Standin):
    """The values of a tensor for every element of a batch."""

    __slots__ = ("__weakref__", "dtype", "ndim", "owner", "shape", "whole")

    def __init__(self, whole: Tensor, owner: Batching) -> None:
        self.whole, self.owner, value = whole, owner, whole._value
        self.shape: Shape = value.shape[1:]
        self.dtype, self.ndim = value.dtype, value.ndim - 1

    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    flags = property(lambda self: self.whole._value.flags)
    _value = property(lambda self: self.whole._value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in self.__slots__:
            raise AttributeError(name)
        raise RuntimeError(_ESCAPED)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise RuntimeError(_ESCAPED)

    # Python looks for these on the class, and so not through __getattr__.
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __array__
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = __array__
    __neg__ = __abs__ = __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = __array__


_ESCAPED = "this tensor was made inside vmap, for one element of a batch. Return it to use it"
_PLAIN = frozenset((Tensor, bool, int, float, tuple, slice))  # no view, and no draft
_SIMPLE = frozenset((ops.matmul, *batch_rules.MOVED_AXES))


class BatchedValueError(HiddenValueError):
    """Python code asked for a value that differs between the elements of a batch."""


class Batching(Interpreter):
    tracing = ignores_passes = True

    def __init__(self, size: int) -> None:
        self.size, self.start = size, next_number()
        self._recording = current_mode().recording
        self._is_watched = any(interpreter.inspects for interpreter in interpreters())
        self.before = WeakSnapshot(random_state=False)  # a call that fails leaves no batch outside

    def owns(self, x: Any) -> bool:
        """Whether `x` is a tensor that differs between the elements of this batch."""
        return isinstance(x, Tensor) and type(x._value) is Batched and x._value.owner is self

    def _holds(self, value: Any) -> bool:
        """The same for a value, which may be the several results of an op."""
        if type(value) is ops.Results:
            return any(map(self._holds, value))
        return type(value) is Batched and value.owner is self

    def hidden(self, whole: Tensor) -> Tensor:
        """One element of `whole`, which stands for all of them."""
        value, parent = Batched(as_it_is(whole), self), whole._node
        is_tracked = self._recording and whole.requires_grad
        return wrap(value, Node(ops.identity, (value,), (parent,), value) if is_tracked else None)

    def revealed(self, x: Tensor) -> Tensor:
        """The values of `x` for every element. Call it outside this interpreter."""
        if not self.owns(x):
            return as_tensor(maths.broadcast_to(x, (self.size, *x.shape)))
        whole: Tensor = x._value.whole
        return whole if x.requires_grad else whole.detach()

    def take(self, op: Op, args: tuple[Any, ...]) -> Tensor:
        if self.outer is not None or not _PLAIN.issuperset(map(type, args)):
            return super().take(op, args)  # there may be something to touch or to update
        is_simple = op.elementwise or op in _SIMPLE
        out = self._directly(op, args) if is_simple and self._recording else None
        return self.apply(op, list(args)) if out is None else out

    def _directly(self, op: Op, args: tuple[Any, ...]) -> Tensor | None:
        """The commonest cases in one go: those in which no tensor needs another shape."""
        own, wholes = [*args], [*args]
        own_parents: list[Node | None] = [None] * len(args)
        parents = own_parents.copy()
        rank, shared_rank = (2 if op is ops.matmul else -1), None
        for k, x in enumerate(args):
            if type(x) is Tensor:
                own[k] = value = x._value
                own_parents[k] = x._node
                if type(value) is Batched:
                    if value.owner is not self or 0 <= rank != value.ndim:
                        return None
                    rank, x = value.ndim, value.whole
                elif shared_rank is None and op.elementwise and type(value) is not ops.Results:
                    shared_rank = value.ndim
                else:
                    return None
                wholes[k], parents[k] = x._value, x._node
        if rank < (shared_rank or 0):
            return None
        if op is ops.identity and wholes[0].flags.c_contiguous and current_mode().recording:
            return record(op, own, own_parents, own[0])  # only the element needs a new node
        if op in batch_rules.MOVED_AXES:
            wholes[1:] = batch_rules.MOVED_AXES[op](*wholes[1:])
        try:
            whole = record(op, wholes, parents, op.forward(*wholes))
        except ValueError:  # the rule's message names the shapes of one element
            return None
        return record(op, own, own_parents, Batched(whole, self))

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        noted = self._noted_with_line if self._is_watched else self.with_value
        if op is ops.result and self._holds(args[0]._value[args[1]]):
            return noted(op, args, args[0]._value[args[1]])
        wholes, mapped = list(args), [False] * len(args)
        for k, x in enumerate(args):
            if isinstance(x, Tensor) and type(value := x._value) is Batched and value.owner is self:
                wholes[k], mapped[k] = value.whole, True
        if True not in mapped and op not in batch_rules.DRAWS:
            return super().apply(op, args)
        rule = batch_rules.rule_for(op)
        if rule is None:  # its parts are batched, in this very interpreter
            return noted(op, args, as_tensor(op.definition(*args))._value)
        batch = batch_rules.Batch(op, self.size, wholes, mapped)
        value = self.outside(self._run, rule, batch, recording=None if self._recording else False)
        return noted(op, args, value)

    def _run(self, rule: batch_rules.Rule, batch: batch_rules.Batch) -> Array:
        out = rule(batch)
        if isinstance(out, Tensor) and type(out._value) is not ops.Results:
            return Batched(out if type(out) is Tensor else as_it_is(out), self)
        parts = results_of(out) if isinstance(out, Tensor) else out
        return ops.Results(Batched(as_it_is(part), self) for part in parts)

    def reveal(self, tensor: Tensor, how: str) -> None:
        if self.owns(tensor):
            raise BatchedValueError(
                f"vmap cannot batch {how}, since each element has its own value. Choose with "
                "tn.where or tn.cond, loop with tn.while_loop, or return the tensor"
            )
        super().reveal(tensor, how)

    def _noted_with_line(self, op: Op, args: list[Any], value: Array) -> Tensor:
        """detect_anomaly never sees this node made."""
        out = self.with_value(op, args, value)
        if out._node is not None:
            out._node.source = users_line()
        return out

    def touch(self, tensor: Tensor) -> None:
        """Outer interpreters know only the whole batch, and would take an element for an input."""
        if self.outer is None or (root := views.owner(tensor)) is None:
            return
        if not self._holds(root._value):
            self.outer.touch(tensor)

    def touch_grad(self, node: Node, reading: bool) -> None:
        super().touch_grad(node, reading)
        self.before.keep_grad(node)

    def overwriting(self, tensor: Tensor) -> None:
        super().overwriting(tensor)
        if not (id(tensor) in self.drafts or self.owns(tensor)):
            self.before.note(tensor)

    def refuse_leaks(self) -> None:
        """Raise if a batch's values were written to a tensor that outlives the call."""
        if not self._has_leaked():
            return
        collect_cycles()
        if self._has_leaked():
            self.before.restore()  # here, so that the caller can finish it after Ctrl-C
            raise ValueError(
                "a function under vmap wrote to a tensor from outside, but each element would "
                "write its own value. Return the values instead. For batch normalisation, call "
                ".eval()"
            )

    def _has_leaked(self) -> bool:
        kept = self.before.survivors() + [node.grad for node in self.before.grads]
        return any(self.owns(x) or self._holds(x) for x in kept)


def is_only_batched() -> bool:
    """Whether no interpreter is running that needs to see the ops one by one."""
    return all(type(interpreter) is Batching for interpreter in interpreters())


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that applies `f` to each element along an axis of its arguments, all at once.

    `in_axes` is that axis, or None for an argument that every element shares. It may also be a
    tuple with an entry for each argument, nested as they are. `out_axes` says in the same way
    where the axis goes in the results. Each element gets its own random draws.
    """

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        wholes: list[tuple[Tensor, bool]] = []

        def take(x: Any, axis: int) -> Any:
            if hasattr(x, "named_parameters"):
                raise TypeError("vmap cannot map over a model; give it None in in_axes")
            whole = as_tensor(x)
            if not -whole.ndim <= axis < whole.ndim:
                raise ValueError(
                    f"vmap is to map over axis {axis} of an argument of shape {whole.shape}. For "
                    "an argument that every element shares, put None in in_axes"
                )
            wholes.append((whole.moveaxis(axis, 0) if axis else whole, type(x) is list))
            return _Place(len(wholes) - 1)

        axes = tuple(in_axes) if type(in_axes) is list else in_axes
        given = _along(take, args, axes, "in_axes"), _along(take, kwargs, 0, "in_axes")
        sizes = {len(whole) for whole, _ in wholes}
        if len(sizes) != 1:
            found = f"have lengths {[len(x) for x, _ in wholes]}" if sizes else "are none"
            raise ValueError(f"vmap needs axes of one length to map over, but they {found}")
        batching = Batching(sizes.pop())

        def element(place: Any, _: Any = None) -> Any:
            whole, was_list = wholes[place.number]
            tensor = batching.hidden(whole)
            tensor.__class__ = FromList if was_list and tensor.ndim else Tensor
            return tensor

        def run() -> Any:
            own_args, own_kwargs = (
                _along(element, given[0], axes, ""),
                _along(element, given[1], 0, ""),
            )
            result = f(*own_args, **own_kwargs)
            return trees.map_leaves(lambda x: x if x is None else as_it_is(as_tensor(x)), result)

        try:
            result = batching.call(run)
            batching.refuse_leaks()
        except BaseException:
            batching.before.restore()
            raise

        def put(x: Tensor, axis: int) -> Tensor:
            whole = batching.revealed(x)
            return whole.moveaxis(0, one_axis(axis, whole.ndim)).copy() if axis else whole.copy()

        out = _along(put, result, out_axes, "out_axes")
        if any(map(batching.owns, trees.leaves(out))):
            raise ValueError("out_axes is None for a result that differs between the elements")
        return out

    return mapped


class _Place:
    """Stands for a mapped argument until the size of the batch is known."""

    def __init__(self, number: int) -> None:
        self.number = number


def _along(function: Callable[[Any, int], Any], tree: Any, axes: Any, name: str) -> Any:
    """`tree` with `function` applied to each leaf and its axis, unless that is None."""
    if type(axes) is int and isinstance(tree, Tensor):
        return function(tree, axes)
    if axes is None or tree is None or (type(tree) is dict and not tree):
        return tree
    if not trees.is_branch(axes):
        if not hasattr(axes, "__index__"):
            raise TypeError(f"each entry of {name} is a whole number or None, not {axes!r:.60}")
        if is_branch(tree):
            return trees.map_branches(lambda branch: _along(function, branch, axes, name), tree)
        return function(tree, operator.index(axes))
    entries = trees.items(axes)
    if not is_branch(tree) or trees.items(tree).keys() != entries.keys():
        found = f"{len(trees.items(tree))} items" if is_branch(tree) else "a single array"
        raise ValueError(f"{name} has {axes!r} where there are {found}; give an entry for each")
    keys = iter(trees.items(tree))
    return trees.map_branches(lambda x: _along(function, x, entries[next(keys)], name), tree)
