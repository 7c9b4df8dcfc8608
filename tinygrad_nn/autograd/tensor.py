"""`Tensor`, a handle on a value and on the node that made it, and `apply`, which runs ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import ops
from .data import HiddenValueError, beside, copy_in, hand_over, is_foreign, tensor_dtype
from .graph import Node
from .modes import current_mode
from .op import Array, Op, Operand, Shape

# tanh, backward and the other methods are built on this file. `maths/methods.py` adds them.
if TYPE_CHECKING:
    from ..maths.methods import Methods
else:
    Methods = Operand

TensorLike: TypeAlias = "Tensor | ArrayLike | Sequence[Any]"
_blank = object.__new__  # makes an object without running its __init__


class Tensor(Methods):
    """An array that records what is computed from it, so as to find gradients.

    `data` is copied. It may be a number, an array, a DataFrame, a tensor, or nested lists of
    these. A gradient flows back to any tensor in it.
    """

    __slots__ = ("__weakref__", "_node", "_source", "_value")
    _value: Array  # never changed while anything else holds it, so a node needs no copy
    _node: Node | None  # None for a constant with no name
    _source: Any  # where a view's value comes from; see writes/views.py

    def __init__(
        self,
        data: TensorLike,
        requires_grad: bool = False,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        if type(requires_grad) is int:  # PyTorch's Tensor(2, 3) would be the scalar 2
            raise TypeError(
                f"requires_grad is True or False, not {requires_grad}. Tensor takes data; for a "
                "shape, write tn.zeros((rows, columns))"
            )
        source = as_tensor(data, dtype)
        if requires_grad and source.dtype.kind not in "fc":
            if dtype is not None:
                raise TypeError(f"only floating-point tensors have gradients, not {source.dtype}")
            source = as_tensor(source, float)
        if source is data:
            source = apply(ops.identity, source)
        self._value, self._node = source._value, source._node
        if requires_grad and self._node is None:
            self._node = Node()
        if name is not None:
            self.name = name

    def __add__(self, other: TensorLike) -> Tensor:
        return combine(ops.add, self, other)

    def __radd__(self, other: TensorLike) -> Tensor:
        return combine(ops.add, self, other, swapped=True)

    def __sub__(self, other: TensorLike) -> Tensor:
        return combine(ops.subtract, self, other)

    def __rsub__(self, other: TensorLike) -> Tensor:
        return combine(ops.subtract, self, other, swapped=True)

    def __mul__(self, other: TensorLike) -> Tensor:
        return combine(ops.multiply, self, other)

    def __rmul__(self, other: TensorLike) -> Tensor:
        return combine(ops.multiply, self, other, swapped=True)

    def __truediv__(self, other: TensorLike) -> Tensor:
        return combine(ops.divide, self, other)

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return combine(ops.divide, self, other, swapped=True)

    def __neg__(self) -> Tensor:
        return apply(ops.negative, self)

    def detach(self) -> Tensor:
        """The same value as a constant."""
        return apply(ops.detach, self)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._value.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the elements."""
        return self._value.dtype  # type: ignore[no-any-return]

    def _apply(self, op: Op, args: tuple[Any, ...]) -> Tensor:
        """Carry out `op(*args)` for a rule, which may mix tensors with arrays of its own."""
        for x in args:
            if type(x) is not Tensor and isinstance(x, _ARRAYS):
                return apply(op, *[as_tensor(x) if isinstance(x, _ARRAYS) else x for x in args])
        return apply(op, *args)


def Value(data: TensorLike, name: str | None = None) -> Tensor:
    """Short for `Tensor(data, requires_grad=True, name=name)`."""
    return Tensor(data, requires_grad=True, name=name)


def apply(op: Op, *args: Any) -> Tensor:
    """Run an op on tensors, numbers and settings. Every computation comes through here."""
    interpreter = current_mode().interpreter
    if interpreter is not None:  # something such as tn.jit sees the op first, then sends it back
        return interpreter.take(op, args)  # type: ignore[no-any-return]
    inputs, parents = [], []
    for arg in args:
        if isinstance(arg, Tensor):
            inputs.append(arg._value)
            parents.append(arg._node)
        else:
            inputs.append(arg)
            parents.append(None)
    return record(op, inputs, parents, op.forward(*inputs))


def record(op: Op, inputs: Sequence[Any], parents: Sequence[Node | None], value: Array) -> Tensor:
    """The result of an op as a tensor. If any input needs a gradient, it gets a node."""
    mode, out = current_mode(), _blank(Tensor)
    out._value, out._node = value, None
    if op.differentiable and mode.recording:
        for parent in parents:
            if parent is not None and parent.requires_grad:
                out._node = Node(op, tuple(inputs), tuple(parents), value)
                if mode.trim:  # tn.grad saves memory; see fast/trimming.py
                    mode.trim(out._node)
                break
    return out


def wrap(value: Array, node: Node | None = None) -> Tensor:
    """A tensor on a value that the engine already owns, with no copy."""
    tensor = _blank(Tensor)
    tensor._value = value
    tensor._node = node
    return tensor


# The rest turns users' data into tensors.

_ARRAYS, _NUMBERS = (np.ndarray, np.generic), (float, int, bool)


def combine(op: Op, tensor: Tensor, other: Any, swapped: bool = False) -> Tensor:
    """Carry out an operator, such as `tensor - other` or, if `swapped`, `other - tensor`."""
    if not isinstance(other, Tensor) and type(other) not in _NUMBERS:
        if is_foreign(type(other)):
            return hand_over(op.name, tensor, other, swapped)  # type: ignore[no-any-return]
        other = as_tensor(beside(tensor, other))
    return apply(op, other, tensor) if swapped else apply(op, tensor, other)


def operand(data: Any) -> Any:
    """`data` as a tensor, unless it is a Python number: in an array, that would widen float32."""
    return data if isinstance(data, Tensor) or type(data) in _NUMBERS else as_tensor(data)


def constant(value: Array) -> Tensor:
    """A tensor on a new value that nothing else holds."""
    interpreter = current_mode().interpreter
    return wrap(value if interpreter is None else interpreter.created(value))


def as_tensor(data: Any, dtype: DTypeLike | None = None) -> Tensor:
    """`data` itself if it is a tensor of that dtype, or else a tensor made from it."""
    tensor: Tensor = data
    if not isinstance(data, Tensor):
        try:
            return constant(copy_in(data, dtype))
        except HiddenValueError:
            if not (isinstance(data, list | tuple) or getattr(data, "dtype", None) == "O"):
                raise
        tensor = apply(ops.stack, *map(as_tensor, data))  # its tensors' gradients must flow
    if dtype is None or tensor._value.dtype == dtype:
        return tensor
    dtype = tensor_dtype(dtype)  # integers and booleans have no gradient
    return apply(ops.astype, tensor if dtype.kind in "fc" else tensor.detach(), dtype)
