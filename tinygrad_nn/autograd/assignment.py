"""Writing to tensors. Values never change: a write gives the tensor a new value.

A graph keeps the values that it saw, so no write can spoil a gradient. The price is that a view
does not share writes with its base, and such a write must be refused, not lost.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from . import ops
from .graph import Node
from .modes import current_mode, no_grad
from .ops import Op
from .tensor import Tensor, apply, apply_to_one, as_tensor

_UNRECORDED = (
    "a write under no_grad would be missing from this computed tensor's graph. Write outside "
    "no_grad to keep the gradient, or to a .detach() to drop it"
)


class ViewOf(NamedTuple):
    """Where a view came from. Once no base is alive, nobody can miss a write."""

    base: weakref.ref[Tensor]
    root: weakref.ref[Tensor]
    op: Op
    settings: tuple[Any, ...]


def view(op: Op, base: Tensor, *settings: Any) -> Tensor:
    """Apply an op whose result NumPy users expect to share writes with `base`."""
    run = apply if op is ops.getitem else apply_to_one  # an index may hold data
    out = run(op, base, *settings)
    out._view_of = tuple.__new__(ViewOf, (*_owners(base), op, settings))
    return out


def rows(base: Tensor, count: int) -> Iterator[Tensor]:
    """The views `base[0]`, `base[1]` and so on."""
    near, root = _owners(base)
    for k in range(count):
        row = apply_to_one(ops.getitem, base, k)
        row._view_of = tuple.__new__(ViewOf, (near, root, ops.getitem, (k,)))
        yield row


def _owners(base: Tensor) -> tuple[weakref.ref[Tensor], weakref.ref[Tensor]]:
    near, earlier = weakref.ref(base), getattr(base, "_view_of", None)
    return near, earlier.root if earlier is not None and earlier.root() is not None else near


def _slice_of(tensor: Tensor) -> tuple[Tensor, tuple[Any, ...]] | None:
    """The living tensor that `tensor` is a slice of, and the index."""
    origin = getattr(tensor, "_view_of", None)
    base = origin.base() if origin is not None and origin.op is ops.getitem else None
    return None if base is None else (base, tensor._view_of.settings)


def _refuse_view(tensor: Tensor) -> None:
    origin = getattr(tensor, "_view_of", None)
    if origin is not None and (origin.base() is not None or origin.root() is not None):
        raise ValueError(
            "this tensor is a view of another, which would not see the write. Index the original "
            "once, as in `o[0, 1] = v` for `o[0][1] = v`, or write to a .copy()"
        )


def _rebind(tensor: Tensor, source: Tensor) -> None:
    interpreter = current_mode().interpreter
    if interpreter is not None:
        interpreter.touch(tensor)
        interpreter.touch(source)
    tensor._value = source._value


def _fitted(data: Any, like: Tensor, what: str) -> Tensor:
    """`data` as a constant with the shape and dtype of `like`."""
    source = as_tensor(data)
    if source._value.shape == like._value.shape and source._value.dtype is like._value.dtype:
        return source.detach()
    if source.shape != like.shape and source.ndim:
        raise ValueError(f"{what} has shape {like.shape}, and cannot be given shape {source.shape}")
    if not np.can_cast(source.dtype, like.dtype, "same_kind"):
        raise TypeError(f"{what} holds {like.dtype}, and would lose part of a {source.dtype} value")
    source = source.detach()
    if source.dtype != like.dtype:
        source = source.astype(like.dtype)
    return source if source.shape == like.shape else apply(ops.broadcast_to, source, like.shape)


def set_data(tensor: Tensor, data: Any) -> None:
    """Carry out `tensor.data = data`."""
    if not tensor.is_leaf:
        raise ValueError(
            "this tensor was computed from others, so a new value would not match its gradient. "
            "Change a leaf, or .detach() it first"
        )
    source = _fitted(data, tensor, "the tensor")
    if hasattr(tensor, "_view_of"):
        if place := _slice_of(tensor):
            set_item(*place, source)  # as in `for row in matrix: row -= 1`
        else:
            _refuse_view(tensor)
    _rebind(tensor, source)


def set_item(tensor: Tensor, index: Any, data: Any) -> None:
    """Carry out `tensor[index] = data`, for an index that is already a tuple of parts."""
    _refuse_view(tensor)
    recording = current_mode().recording
    if recording and tensor.requires_grad and tensor.is_leaf:
        raise ValueError(
            "this leaf collects a gradient. To update it, assign under `with tn.no_grad():`; "
            "to compute with a changed version, assign into a .copy()"
        )
    values = as_tensor(tensor.dtype.type(data) if type(data) is int else data)  # checks its range
    if values.dtype.kind == "f" and tensor.dtype.kind != "f":
        raise TypeError(f"a tensor of {tensor.dtype} cannot hold floats; use .astype(float) first")
    while values.ndim and values.shape[0] == 1:
        values = values[0]  # NumPy allows spare leading axes
    if not recording and not tensor.is_leaf:
        raise ValueError(_UNRECORDED)
    written = apply(ops.setitem, tensor, values, *index)
    _rebind(tensor, written)
    if written._node is not None:
        written._node.name = tensor.name
        tensor._node = written._node


def augmented(op: Op, tensor: Tensor, other: Any) -> Tensor:
    """Carry out `tensor += other` and its relatives."""
    mode = current_mode()
    if mode.updating and not mode.recording:
        return _update(op, tensor, other)
    origin = getattr(tensor, "_view_of", None) if tensor.requires_grad else None
    if _is_trained(tensor) or (origin is not None and _is_trained(origin.root())):
        raise ValueError(
            "an augmented assignment would leave this parameter as it is. To update it, write "
            "`p.data -= ...` or use `with tn.no_grad():`; to compute with it, write `y = p - ...`"
        )
    return apply(op, tensor, other)


def _is_trained(tensor: Tensor | None) -> bool:
    """Whether `tensor` is a parameter, or a leaf that has been differentiated."""
    if tensor is None or tensor._node is None or not tensor.is_leaf:
        return False
    node = tensor._node
    return node.grad is not None or type(tensor) is not Tensor or hasattr(node, "was_argument")


def _update(op: Op, tensor: Tensor, other: Any) -> Tensor:
    if not tensor.is_leaf:
        raise ValueError(_UNRECORDED)
    place = _slice_of(tensor)  # its base may have been written to since
    result = apply(op, apply(ops.getitem, place[0], *place[1]) if place else tensor, other)
    is_traced_data = hasattr(tensor, "_view_of") and tensor._view_of.op is ops.detach
    if is_traced_data or not (tensor.requires_grad or result.shape == tensor.shape):
        return result  # `p.data -= x` assigns it; a running total may grow by broadcasting
    set_data(tensor, result)
    return tensor


def set_grad(tensor: Tensor, gradient: Any) -> None:
    """Carry out `tensor.grad = gradient`."""
    node = tensor._node
    if gradient is not None and not tensor.requires_grad:
        raise ValueError("a constant has no gradient; make it with requires_grad=True")
    if node is None:
        return
    interpreter = current_mode().interpreter
    if interpreter is not None:
        interpreter.touch_grad(node, reading=False)
    if gradient is None:
        node.grad = None
    else:
        with no_grad():
            node.grad = _fitted(gradient, tensor, "the gradient")


class _Frozen(Node):
    """Stands in for a frozen leaf's node, so that its uses meanwhile never get a gradient.

    The leaf's own node is kept for the graphs recorded before, along with its gradient.
    """

    __slots__ = ("thawed",)

    def __init__(self, thawed: Node) -> None:
        self.thawed, grad = thawed, thawed.grad
        super().__init__()
        thawed.grad = grad
        self.requires_grad = thawed.requires_grad = False

    @property
    def grad(self) -> None:
        """None, so that optimizers pass the leaf by. Clearing it still counts."""

    @grad.setter
    def grad(self, gradient: Any) -> None:
        self.thawed.grad = gradient


def set_requires_grad(tensor: Tensor, wanted: bool) -> None:
    """Freeze or unfreeze a leaf."""
    if bool(wanted) == tensor.requires_grad:
        return
    if not tensor.is_leaf:
        raise ValueError("only a leaf can be frozen; use .detach() on a computed tensor")
    if tensor.dtype.kind != "f":
        raise TypeError(f"only floating-point tensors have gradients, not {tensor.dtype}")
    name, node = tensor.name, tensor._node
    if isinstance(node, _Frozen):
        tensor._node = node.thawed
        node.thawed.requires_grad = True
    else:
        tensor._node = Node() if node is None or wanted else _Frozen(node)
    tensor.name = name
