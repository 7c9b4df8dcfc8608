"""`Tensor`, a handle on a value and on the node that made it, and `apply`, which records ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike, NDArray

import tinygrad_nn

from .. import autograd
from . import ops
from .data import FrozenArray, HiddenValueError, copy_in, read_only
from .graph import Node
from .hints import Hints
from .methods import Methods
from .modes import current_mode, current_scope, is_tracing
from .ops import Array, Op, Shape

TensorLike: TypeAlias = "Tensor | ArrayLike | Sequence[Any]"

_new = object.__new__
# Python numbers stay as they are: in an array, they would widen float32.
_NUMBERS = frozenset((float, int, bool))
_BARE_VALUES = (".data", ".item()", ".numpy()", ".tolist()")


class Tensor(Methods, Hints):
    """An immutable array that records what is computed from it, so as to find gradients.

    `data` is copied. It may be a number, an array, a DataFrame, a tensor, or nested lists of
    these. A gradient flows back to any tensor in it.
    """

    __slots__ = ("__weakref__", "_node", "_value", "_view_of")
    _value: Array
    _node: Node | None  # None for a constant with no name
    _view_of: autograd.assignment.ViewOf  # set only on views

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
        if requires_grad and source.dtype.kind != "f":
            if dtype is not None:
                raise TypeError(f"only floating-point tensors have gradients, not {source.dtype}")
            source = source.astype(np.float64)
        if source is data:
            source = apply(ops.identity, source)
        self._value, self._node = source._value, source._node
        if requires_grad and self._node is None:
            self._node = Node()
        if name is not None:
            self.name = name

    def _apply(self, op: Op, args: tuple[Any, ...]) -> Tensor:
        return apply(op, *args)

    def backward(self, gradient: TensorLike | None = None) -> None:
        """Find the gradient of this tensor with respect to every tensor behind it.

        Leaves add it to their `.grad`; inner tensors keep that of the latest pass. `gradient`
        weights the elements of a tensor that has more than one.
        """
        autograd.backward.run(self, gradient)

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward()` left here, if any."""
        return None if self._node is None else autograd.backward.stored_gradient(self._node)

    @grad.setter
    def grad(self, gradient: TensorLike | None) -> None:
        autograd.assignment.set_grad(self, gradient)

    def zero_grad(self) -> None:
        """Forget the gradient."""
        autograd.assignment.set_grad(self, None)

    @property
    def requires_grad(self) -> bool:
        """Whether this is a leaf that collects a gradient, or was computed from one."""
        return self._node is not None and self._node.requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        autograd.assignment.set_requires_grad(self, wanted)

    @property
    def is_leaf(self) -> bool:
        """Whether no gradient flows further back than this tensor."""
        return self._node is None or not (self._node.requires_grad and self._node.parents)

    @property
    def name(self) -> str | None:
        """The label in drawings and reports."""
        return None if self._node is None else self._node.name

    @name.setter
    def name(self, name: str | None) -> None:
        if self._node is None:
            self._node = Node()
            self._node.requires_grad = False
        self._node.name = None if name is None else str(name)

    @property
    def data(self) -> Any:
        """The value, as a NumPy scalar or a read-only array. Assign to it to update a leaf."""
        if is_tracing():
            return autograd.assignment.view(ops.detach, self)
        value = self._reveal(".data") if current_mode().in_rule else self._value
        return read_only(value).view(FrozenArray) if value.ndim else value[()]

    @data.setter
    def data(self, data: TensorLike) -> None:
        autograd.assignment.set_data(self, data)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._value.shape  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._value.ndim  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._value.size  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the elements."""
        return self._value.dtype  # type: ignore[no-any-return]

    def detach(self) -> Tensor:
        """The same value as a constant."""
        return apply(ops.detach, self)

    def numpy(self) -> NDArray[Any]:
        """A plain, writable copy of the value."""
        return np.array(self._reveal(".numpy()"), order="C")

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise ValueError(f".item() needs one element, but the shape is {self.shape}")
        return self._reveal(".item()").item()

    def tolist(self) -> Any:
        """The value as nested lists of Python numbers."""
        return self._reveal(".tolist()").tolist()

    def _reveal(self, how: str, cure: str | None = None) -> Array:
        """The value. An implicit conversion names its `cure`, and may not drop a gradient."""
        mode = current_mode()
        if mode.in_rule and how in _BARE_VALUES:
            cure = "an array"
        if cure and mode.recording and self.requires_grad:
            raise HiddenValueError(
                f"{how} would drop this tensor's gradient. Use a tensor operation to keep it, "
                f"or {cure} for the bare value"
            )
        if mode.interpreter is not None:
            mode.interpreter.reveal(self, how)
        return self._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        value = self._reveal("conversion to a NumPy array", ".numpy()")
        if copy is None:  # np.add.at writes even to a read-only array, so that must be a copy
            return read_only(np.array(value, dtype))  # type: ignore[no-any-return]
        return np.array(read_only(value), dtype, copy=copy)

    def __float__(self) -> float:
        self._reveal("float()", ".item()")
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return self._reveal("use as a Python integer").__index__()  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        return bool(self._reveal("a branch on a tensor's value"))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length")
        return self.shape[0]

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        parts = [
            np.array2string(np.asarray(self._reveal("printing")), separator=", ", prefix=prefix)
        ]
        if self.dtype.name not in ("float64", "int64", "bool"):
            parts.append(f"dtype={self.dtype.name}")
        if self.requires_grad:
            parts.append("requires_grad=True")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        return f"{prefix}{', '.join(parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        if current_mode().transforming and not self.is_leaf:
            raise HiddenValueError(_COPIED)
        grad = self.grad if self.is_leaf else None
        state = (self.numpy()[()], self.requires_grad, self.is_leaf, self.name, grad)
        return _restore, (type(self), *state), getattr(self, "__dict__", None)

    # Operators are here, not with the other methods, to save a call on the hottest path.
    def __add__(self, other: TensorLike) -> Tensor:
        return apply_to_pair(ops.add, self, other)

    def __radd__(self, other: TensorLike) -> Tensor:
        return apply(ops.add, other, self)

    def __sub__(self, other: TensorLike) -> Tensor:
        return apply_to_pair(ops.subtract, self, other)

    def __rsub__(self, other: TensorLike) -> Tensor:
        return apply(ops.subtract, other, self)

    def __mul__(self, other: TensorLike) -> Tensor:
        return apply_to_pair(ops.multiply, self, other)

    def __rmul__(self, other: TensorLike) -> Tensor:
        return apply(ops.multiply, other, self)

    def __truediv__(self, other: TensorLike) -> Tensor:
        return apply_to_pair(ops.divide, self, other)

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return apply(ops.divide, other, self)

    def __neg__(self) -> Tensor:
        return apply_to_one(ops.negative, self)


def Value(data: TensorLike, name: str | None = None) -> Tensor:
    """Short for `Tensor(data, requires_grad=True, name=name)`."""
    return Tensor(data, requires_grad=True, name=name)


def apply(op: Op, *args: Any) -> Tensor:
    """Run an op and, if any input needs a gradient, record it in the graph."""
    interpreter = current_mode().interpreter
    inputs: list[Any] = []
    parents: list[Node | None] = []
    for arg in args:
        if not isinstance(arg, Tensor):
            is_setting = len(inputs) >= len(op.vjps) or op.variadic
            if type(arg) in _NUMBERS or (is_setting and not isinstance(arg, ndarray)):
                inputs.append(arg)
                parents.append(None)
                continue
            arg = as_tensor(arg)
        if interpreter is not None:
            interpreter.touch(arg)
        inputs.append(arg._value)
        parents.append(arg._node)
    return record(op, tuple(inputs), tuple(parents))


def apply_to_one(op: Op, x: Tensor, *settings: Any) -> Tensor:
    """`apply`, made quicker for one tensor, followed by nothing but numbers and settings."""
    if current_mode().interpreter is not None:
        return apply(op, x, *settings)
    if settings:
        return record(op, (x._value, *settings), (x._node,) + (None,) * len(settings))
    return record(op, (x._value,), (x._node,))


def apply_to_pair(op: Op, a: Tensor, b: Any) -> Tensor:
    """`apply`, made quicker for an operator."""
    if current_mode().interpreter is None:
        if isinstance(b, Tensor):
            return record(op, (a._value, b._value), (a._node, b._node))
        if type(b) in _NUMBERS:
            return record(op, (a._value, b), (a._node, None))
    return apply(op, a, b)


def record(op: Op, inputs: tuple[Any, ...], parents: tuple[Node | None, ...]) -> Tensor:
    """Run an op on bare values, each with the node that it came from, if any."""
    mode = current_mode()
    interpreter = mode.interpreter
    out = _new(Tensor)
    out._value = value = op.forward(*inputs) if interpreter is None else interpreter.run(op, inputs)
    out._node = None
    if mode.recording and op.differentiable:
        for parent in parents:
            if parent is not None and parent.requires_grad:
                out._node = Node(op, inputs, parents, value, current_scope())
                if interpreter is not None:
                    interpreter.recorded(out._node)
                break
    return out


def wrap(value: Array, node: Node | None = None) -> Tensor:
    """A tensor on a value that the engine already owns, with no copy."""
    tensor = _new(Tensor)
    tensor._value = value
    tensor._node = node
    return tensor


def constant(value: Array) -> Tensor:
    """A tensor on a new value that nothing else holds."""
    interpreter = current_mode().interpreter
    return wrap(value if interpreter is None else interpreter.created(value))


def as_tensor(data: Any, dtype: DTypeLike | None = None) -> Tensor:
    """`data` itself if it is a tensor of that dtype, or else a tensor made from it."""
    if not isinstance(data, Tensor):
        try:
            return constant(copy_in(data, dtype))
        except HiddenValueError:
            if not (isinstance(data, list | tuple) or getattr(data, "dtype", None) == "O"):
                raise
        data = tinygrad_nn.maths.stack(data)  # it holds tensors whose gradients must flow
    return data if dtype is None or data._value.dtype == dtype else data.astype(dtype)  # type: ignore[no-any-return]


def without_graph(value: Array, reason: str) -> Tensor:
    """A computed tensor that has lost its graph. Differentiating it raises, giving `reason`."""
    return wrap(value, Node(LOST_GRAPH, (value, reason), (_BEYOND, None), value))


def _refuse(g: Array, out: Array, value: Array, reason: str) -> Array:
    raise RuntimeError(reason)


LOST_GRAPH = Op("detached", lambda value, reason: value, _refuse)
_BEYOND = Node()
_COPIED = (
    "the copy and pickle modules cut a computed tensor from its graph. Use .copy() to keep the "
    "gradient, or .detach() to drop it"
)


def _restore(
    kind: type[Tensor], value: Array, requires_grad: bool, is_leaf: bool, name: Any, grad: Any
) -> Tensor:
    if is_leaf:
        tensor = _new(kind)
        Tensor.__init__(tensor, value, requires_grad)
        tensor.grad = grad
    else:
        tensor = without_graph(value, _COPIED)
    if name is not None:
        tensor.name = name
    return tensor
