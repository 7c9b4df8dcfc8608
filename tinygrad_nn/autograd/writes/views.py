"""Slices, rows, transpositions and reshapes, which stay in step with the tensor that they show.

A view remembers its root and the ops that lead from there. If the root has changed by the time
that the view is next used, those ops run again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import ops
from ..modes import call_in_mode, current_mode
from ..op import Op
from ..tensor import Tensor, apply
from . import drafts
from .regions import Step, region_of

Path: TypeAlias = "tuple[Path, Op, tuple[Any, ...]] | None"  # the path so far, and its last step


class Source:
    """Where a view comes from, and what it showed when its root had the value `seen`."""

    __slots__ = ("is_constant", "path", "root", "seen", "seen_node", "shown")
    seen: Any
    seen_node: Any
    shown: Any

    def __init__(self, root: Tensor, path: Path, is_constant: bool) -> None:
        self.root, self.path = root, path
        self.is_constant = is_constant  # it was taken under no_grad, and so dropped a gradient
        self.seen = self.seen_node = self.shown = None

    def now(self) -> Tensor:
        """The view as a plain tensor, up to date."""
        # Threads may see different roots, so these are read, and written, in one go.
        root, shown, seen, seen_node = self.root, self.shown, self.seen, self.seen_node
        if root._has_draft:
            is_current = seen is root._source.notes[-1]
        else:
            is_current = seen is root._value and seen_node is root._node
        if not is_current:
            shown = call_in_mode(replay, root, self.steps(), recording=not self.is_constant)
            if self.shown is not None and self.shown.name is not None:
                shown.name = self.shown.name
            if root._has_draft:
                seen = root._source.notes[-1]
            else:
                seen_node, seen = root._node, root._value
            self.shown, self.seen, self.seen_node = shown, seen, seen_node
        return shown  # type: ignore[no-any-return]

    def steps(self) -> list[Step]:
        """The ops from the root to the view."""
        steps, path = [], self.path
        while path is not None:
            path, op, settings = path
            steps.append((op, settings))
        return steps[::-1]


class View(Tensor):
    """A tensor whose value and node are found from its `_source`."""

    __slots__ = ()
    _is_internal = True
    _source: Source

    @property
    def _value(self) -> Any:
        return self._source.now()._value

    @_value.setter
    def _value(self, value: Any) -> None:
        self._source.now()._value = value

    @property
    def _node(self) -> Any:
        return self._source.now()._node

    @_node.setter
    def _node(self, node: Any) -> None:
        self._source.now()._node = node


class Element(Tensor):
    """One number picked from a tensor. As in NumPy, it is no view, so a write would be lost."""

    __slots__ = ()
    _is_internal = True
    _why_read_only = (
        "this is a number picked from a tensor, which would not see the write. Index the tensor "
        "itself, as in `t[i] = value`"
    )


def view(op: Op, base: Tensor, *settings: Any) -> Tensor:
    """Apply an op for which NumPy would give a view of `base`."""
    root, path, is_constant = base, None, False
    if issubclass(type(base), View):
        root, path, is_constant = base._source.root, base._source.path, base._source.is_constant
    source = Source(root, (path, op, settings), is_constant)
    if not current_mode().recording:
        source.is_constant = is_constant or requires_grad(root)
    if root._has_draft:
        region, rest = region_of(root.shape, source.steps())
        if not rest:  # it is read only when it is needed: `t[i][j] = x` never needs it
            return viewing(source) if region.shape else _as_element(source.now())
        drafts.finish(root)
    out = apply(op, base, *settings)
    if not out._value.ndim:
        return _as_element(out)
    if not root._value.ndim or (op is ops.reshape and _is_copy(out._value, base)):
        return out
    source.shown, source.seen_node, source.seen = out, root._node, root._value
    return viewing(source)


def row(tensor: Tensor, index: int) -> Tensor:
    """`tensor[index]`."""
    return view(ops.getitem, tensor, index)


def viewing(source: Source) -> Tensor:
    """A view that is found when it is first used."""
    out = object.__new__(View)
    out._source = source
    return out


def _as_element(tensor: Tensor) -> Tensor:
    tensor.__class__ = Element
    return tensor


def _is_copy(reshaped: Any, original: Tensor) -> bool:
    """Whether NumPy would have to copy, as it does to flatten a transposed matrix."""
    value = original._value
    if value.flags.c_contiguous or np.may_share_memory(array_in(reshaped), array_in(value)):
        return False
    model = _in_numpy(original)
    return model is value or not np.may_share_memory(model, model.reshape(reshaped.shape))


def has_gaps(tensor: Tensor) -> bool:
    """Whether, in NumPy, the elements would not follow each other in memory, row by row."""
    if tensor._value.flags.c_contiguous:
        return tensor._value.size > 1 and is_diagonal(origin(tensor)[1])
    return not _in_numpy(tensor).flags.c_contiguous


def _in_numpy(tensor: Tensor) -> Any:
    """An array with the strides that NumPy would give a tensor.

    A root of ours may share another's memory, gaps and all, and under `vmap` it is a whole batch.
    """
    root, steps = origin(tensor)
    value = (root._source.before if root._has_draft else root)._value
    whole = array_in(value)
    element = whole[*[0] * (whole.ndim - value.ndim), ...]
    model = np.empty_like(element, order=getattr(root, "_order", "K"))
    if whole is value and model.strides == value.strides:
        return tensor._value
    for op, settings in steps:  # an index that is known only later counts as 0
        known = [0 if isinstance(x, Tensor) and not x.ndim else array_in(x) for x in settings]
        model = op.definition(model, *known)
    return model


def array_in(value: Any) -> Any:
    """The array that a tensor, or a stand-in for an array, holds in the end."""
    while isinstance(value, Tensor | ops.Standin):
        value = value._value
    return value


def replay(root: Tensor, steps: Sequence[Step]) -> Tensor:
    """What some steps give for the root as it is now."""
    out = root
    if root._has_draft:
        region, steps = region_of(root.shape, steps)
        out = drafts.read(root, region)
    for op, settings in steps:
        out = apply(op, out, *settings)
    return out


def origin(tensor: Tensor) -> tuple[Tensor, list[Step]]:
    """The tensor that owns this one's elements, and the ops that lead from there."""
    if isinstance(tensor, View):
        return tensor._source.root, tensor._source.steps()
    return tensor, []


def owner(tensor: Tensor) -> Tensor | None:
    """The tensor whose value a use of this one reads. None if that is still being drafted."""
    root = tensor._source.root if isinstance(tensor, View) else tensor
    return None if root._has_draft and drafts.draft_of(root) else root


def now(tensor: Tensor) -> Tensor:
    """A tensor with this one's value and node, both up to date."""
    drafts.finish(tensor)
    return tensor._source.now() if isinstance(tensor, View) else tensor


def requires_grad(root: Tensor) -> bool:
    """`root.requires_grad`, without finishing its draft."""
    return bool((root._source if root._has_draft else root).requires_grad)


def separate(tensor: Any) -> None:
    """Make a view or an element a tensor in its own right."""
    if issubclass(type(tensor), View | Element):
        value, node = tensor._value, tensor._node
        tensor.__class__ = Tensor
        tensor._value, tensor._node, tensor._source = value, node, None


def is_diagonal(steps: Sequence[Step]) -> bool:
    """Whether a view is picked by index arrays. NumPy's diagonal has gaps, and is read-only."""
    indices = (part for op, settings in steps if op is ops.getitem for part in settings)
    return any(isinstance(part, Tensor) and part.ndim for part in indices)


def same_steps(a: Sequence[Step], b: Sequence[Step]) -> bool:
    """Whether two ways from a root are sure to lead to the same view."""
    is_fixed = not any(ops.is_fancy(settings) for _, settings in (*a, *b))
    return is_fixed and a == b
