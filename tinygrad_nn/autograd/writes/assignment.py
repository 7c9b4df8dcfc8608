"""`t[index] = x`, `t += x` and `t.data = x`."""

from __future__ import annotations

import dis
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from .. import ops
from ..data import beside, is_foreign
from ..modes import call_in_mode, current_mode
from ..op import Op
from ..tensor import Tensor, apply, as_tensor, operand, wrap
from . import drafts, views
from .regions import Step, region_of

_REBIND = "To make a new tensor, write `t = t + x` and not `t += x`"
_PLAIN = (Tensor, float, int)


class Held(Tensor):
    """A tensor that others hold too, such as a gradient. Even with no axes, `+=` changes it."""

    __slots__ = ()
    _is_internal = True
    _order = "C"  # for its views, whichever way the op that gave its value laid that out


class State(Held):
    """A module's parameter or buffer, which is a value alone and takes on no graph."""

    __slots__ = ()
    _is_internal = True


def held(tensor: Tensor) -> Tensor:
    """The same value, as a constant for a dict or a `.grad` to hold."""
    copy = tensor.detach()
    copy.__class__ = Held
    return copy


def _is_trained(root: Tensor) -> bool:
    """Whether a tensor is a leaf that collects a gradient."""
    draft = drafts.draft_of(root)
    return draft.is_update if draft else root.requires_grad and root.is_leaf


def _is_number(tensor: Tensor) -> bool:
    """Whether `+=` makes a new tensor, as for `total = Value(0)`, but not for a weight."""
    if isinstance(tensor, views.View | Held) or tensor.ndim:
        return False
    node = tensor._node
    if node is None or node.parents or not node.requires_grad:
        return True
    return current_mode().recording and node.grad is None and not hasattr(node, "was_argument")


def augmented(op: Op, tensor: Tensor, other: Any) -> Tensor:
    """Carry out `tensor += other` and its relatives."""
    if not isinstance(other, _PLAIN) and is_foreign(type(other)):
        return getattr(np, op.name)(tensor, other, out=tensor)  # type: ignore[no-any-return]
    other = operand(beside(tensor, other) if type(other) is complex else other)
    if _is_number(tensor):
        return apply(op, tensor, other)
    root, steps = views.origin(tensor)
    needs_gradient = isinstance(other, Tensor) and other.requires_grad and current_mode().recording
    if isinstance(root, State) and needs_gradient and not _is_trained(root):
        raise TypeError(
            "a buffer or a frozen parameter holds a value alone, so an update in place would drop "
            f"the operand's gradient; .detach() that. {_REBIND}"
        )
    _write(root, steps, None, op, other)
    return tensor


def set_item(tensor: Tensor, index: tuple[Any, ...], data: Any) -> None:
    """Carry out `tensor[index] = data`, for an index whose arrays are tensors."""
    root, steps = views.origin(tensor)
    is_own_view = isinstance(data, views.View) and data._source.root is root
    if is_own_view and views.same_steps(data._source.steps(), [*steps, (ops.getitem, index)]):
        return  # the end of `t[i] += x`, whose write has gone through already
    if is_own_view and _is_shuffling(sys._getframe(2)):  # beyond this and the tensor's method
        raise TypeError(
            "NumPy's shuffle would copy rows of a tensor over each other. Write "
            "`t[:] = t[rng.permutation(len(t))]`, or use tn.permutation(t)"
        )
    values = as_tensor(tensor.dtype.type(data) if type(data) is int else data)  # checks its range
    if ops.is_complex(values) and not ops.is_complex(tensor):
        ops.refuse_complex(f"a tensor of {tensor.dtype}")
    if values.dtype.kind == "f" and root.dtype.kind not in "fc":
        raise TypeError(f"a tensor of {root.dtype} cannot hold floats; use .astype(float) first")
    while values.ndim and values.shape[0] == 1:
        values = values[0]  # NumPy allows spare leading axes
    _write(root, steps, index, None, values)


def _is_shuffling(caller: FrameType) -> bool:
    """NumPy's shuffle has no frame, so its writes seem to come from the call, not a statement."""
    code = caller.f_code
    return "shuffle" in code.co_names and "CALL" in dis.opname[code.co_code[caller.f_lasti]]


def set_data(tensor: Tensor, data: Any) -> None:
    """Carry out `tensor.data = data`."""
    root, steps = views.origin(tensor)
    draft = drafts.draft_of(root)
    if draft.requires_grad and not draft.is_update if draft else not root.is_leaf:
        raise ValueError(
            "this tensor was computed from others, so a new value would not match its gradient. "
            "Change a leaf, or .detach() it first"
        )
    values = fitted(data, tensor, "the tensor")
    if steps:
        call_in_mode(_write, root, steps, (...,), None, values, recording=False)
    else:
        _announce(root)
        is_laid_out = values._value.flags.c_contiguous  # whether a reshape copies depends on this
        root._value = (values if is_laid_out else values.copy())._value


def fitted(data: Any, like: Tensor, what: str) -> Tensor:
    """`data` as a constant with the shape and dtype of `like`."""
    source, shape, dtype = as_tensor(data).detach(), like.shape, like.dtype
    if source.shape != shape and source.ndim:
        raise ValueError(f"{what} has shape {shape}, and cannot be given shape {source.shape}")
    if source.dtype != dtype and not np.can_cast(source.dtype, dtype, "same_kind"):
        raise TypeError(f"{what} holds {dtype}, and would lose part of a {source.dtype} value")
    return _filling(source, shape, dtype)


def _filling(values: Tensor, shape: ops.Shape, dtype: np.dtype[Any]) -> Tensor:
    values = as_tensor(values, dtype)
    return values if values.shape == shape else apply(ops.broadcast_to, values, shape)


def _announce(root: Tensor) -> None:
    if reason := getattr(root, "_why_read_only", None):
        raise ValueError(reason)
    interpreter = current_mode().interpreter
    if interpreter is not None:
        interpreter.touch(root)
        interpreter.overwriting(root)


def _write(root: Tensor, steps: list[Step], index: Any, op: Op | None, values: Any) -> None:
    """Write to the view that `steps` lead to: `values` at `index`, or else `op(view, values)`."""
    if views.is_diagonal(steps) or any(step is ops.broadcast_to for step, _ in steps):
        raise ValueError("as in NumPy, a broadcast or a diagonal is read-only; .copy() it")
    recording, is_trained = current_mode().recording, _is_trained(root)
    if is_trained and recording:
        raise ValueError(
            "this leaf collects a gradient, so a write to it cannot be recorded. To update it, "
            "write `p.data -= ...` or use `with tn.no_grad():`; to compute with it, write "
            "`y = p - ...` or assign into a .copy()"
        )
    _announce(root)
    if isinstance(values, Tensor):
        values = as_it_is(values) if recording else values.detach()
    steps = steps if index is None else [*steps, (ops.getitem, index)]
    if recording or is_trained or not views.requires_grad(root):
        _carry_out(root, steps, op, values)
    else:  # under no_grad the operand is a constant, but the tensor must keep a true graph
        call_in_mode(_carry_out, root, steps, op, values, recording=True)


def as_it_is(tensor: Tensor) -> Tensor:
    """A handle of its own, which no later write can reach."""
    interpreter = current_mode().interpreter
    if interpreter is not None:
        interpreter.touch(tensor)
    return wrap(tensor._value, tensor._node)


def _carry_out(root: Tensor, steps: Sequence[Step], op: Op | None, values: Any) -> None:
    if steps and root.size > drafts.LARGE:
        region, rest = region_of(root.shape, steps)
        if drafts.is_worth_noting(root, region.size):
            if rest or op is not None:
                values = _written(drafts.read(root, region), rest, op, values)
            block = region.stored(_filling(values, region.shape, root.dtype))
            return drafts.note(root, region.slices, block, region)
        if op is None and len(steps) == 1 and (shape := _picked_shape(root, steps[0][1])):
            index = tuple(as_it_is(x) if isinstance(x, Tensor) else x for x in steps[0][1])
            return drafts.note(root, index, _filling(values, shape, root.dtype), None)
    result = _written(root, steps, op, values)
    if result._value.flags.c_contiguous != root._value.flags.c_contiguous:
        result = apply(ops.setitem, root, result, ...)  # whether a reshape copies depends on this
    drafts.take_over(root, result)


def _picked_shape(root: Tensor, index: tuple[Any, ...]) -> ops.Shape | None:
    """The shape of `root[index]`, if that is a small part, picked by known arrays of integers."""
    arrays = [part for part in index if isinstance(part, Tensor)]
    if not arrays or any(part.dtype == bool or not part._is_known() for part in arrays):
        return None
    picked = np.broadcast_to(False, root.shape)[tuple(map(views.array_in, index))]
    return picked.shape if drafts.is_worth_noting(root, picked.size) else None


def _written(base: Tensor, steps: Sequence[Step], op: Op | None, values: Any) -> Tensor:
    """`base` after the write: go down the steps to the elements, and carry the change back up."""
    stages = [base]
    for step, settings in steps if op is not None else steps[:-1]:
        stages.append(apply(step, stages[-1], *settings))
    out: Tensor = values if op is None else _combined(op, stages.pop(), values)
    for step, settings in reversed(steps):
        before = stages.pop()
        if step is ops.getitem:
            out = apply(ops.setitem, before, out, *settings)
        elif step is ops.real:
            out = apply(ops.from_parts, out, apply(ops.imag, before))
        elif step is ops.imag:
            out = apply(ops.from_parts, apply(ops.real, before), out)
        elif step is ops.transpose:
            out = apply(step, out, ops.inverse_order(*settings))
        else:
            out = apply(step, out, before.shape)
    return out


def _combined(op: Op, old: Tensor, other: Any) -> Tensor:
    new = apply(op, old, as_tensor(other) if op is ops.matmul else other)
    if new.shape != old.shape:
        raise ValueError(
            f"a write in place cannot turn shape {old.shape} into {new.shape}. {_REBIND}"
        )
    if new.dtype != old.dtype and not np.can_cast(new.dtype, old.dtype, "same_kind"):
        raise TypeError(f"a write in place cannot turn {old.dtype} into {new.dtype}. {_REBIND}")
    return as_tensor(new, old.dtype)
