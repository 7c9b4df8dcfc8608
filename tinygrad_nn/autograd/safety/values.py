"""Taking a value out of a tensor. A way that would drop a gradient without a word raises."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import HiddenValueError, read_only
from ..graph import Node
from ..modes import current_mode
from ..op import Array, Op
from ..ops import is_complex, refuse_complex
from ..tensor import Tensor, wrap
from ..writes.bare import assign_data, get_data
from .advice import TO_ARRAY, TO_COMPLEX, TO_FLOAT, advice


class Values:
    """The methods of a tensor that give numbers, arrays or text."""

    __slots__ = ()

    @property
    def ndim(self: Any) -> int:
        """The number of axes."""
        return self._value.ndim  # type: ignore[no-any-return]

    @property
    def size(self: Any) -> int:
        """The number of elements."""
        return self._value.size  # type: ignore[no-any-return]

    @property
    def data(self: Any) -> Any:
        """The value, as a NumPy scalar or a read-only array. Assign to it to update a leaf."""
        return get_data(self)

    @data.setter
    def data(self: Any, data: Any) -> None:
        assign_data(self, data)

    def numpy(self: Any) -> NDArray[Any]:
        """A plain, writable copy of the value."""
        return np.array(self._reveal(".numpy()"), order="C")

    def item(self: Any) -> Any:
        """The only element, as a Python number."""
        if self._value.size != 1:
            raise ValueError(f".item() needs one element, but the shape is {self.shape}")
        return self._reveal(".item()").item()

    def tolist(self: Any) -> Any:
        """The value as nested lists of Python numbers."""
        return self._reveal(".tolist()").tolist()

    def _reveal(self: Any, how: str, cure: str | None = None) -> Array:
        """The value. An implicit conversion names its `cure`, and may not drop a gradient."""
        mode = current_mode()
        if cure and mode.recording and self.requires_grad:
            raise HiddenValueError(
                f"{how} would drop this tensor's gradient. {advice(how)}. If no gradient should "
                f"flow, take the bare value with {cure}"
            )
        if mode.interpreter is not None:
            mode.interpreter.reveal(self, how)
        return self._value

    def _is_known(self: Any) -> bool:
        """Whether Python may look at the value. Under `jit` or `vmap`, only a constant's."""
        try:
            self._reveal("a test of whether it is known")
        except HiddenValueError:
            return False
        return True

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        value = self._reveal(TO_ARRAY, ".numpy()")
        if dtype is not None and is_complex(value) and np.dtype(dtype).kind in "fiu":
            refuse_complex(f"an array of {np.dtype(dtype)}")
        if copy is None:  # np.add.at writes even to a read-only array, so that must be a copy
            return read_only(np.array(value, dtype))  # type: ignore[no-any-return]
        return np.array(read_only(value), dtype, copy=copy)

    def __float__(self: Any) -> float:
        if is_complex(self._reveal(TO_FLOAT, ".item()")):
            refuse_complex(TO_FLOAT)
        return float(self.item())

    def __complex__(self: Any) -> complex:
        self._reveal(TO_COMPLEX, ".item()")
        return complex(self.item())

    def __int__(self: Any) -> int:
        return int(self.item())

    def __index__(self: Any) -> int:
        return self._reveal("use as a Python integer").__index__()  # type: ignore[no-any-return]

    def __bool__(self: Any) -> bool:
        return bool(self._reveal("a branch on a tensor's value"))

    def __len__(self: Any) -> int:
        if not (shape := self.shape):
            raise TypeError("a scalar tensor has no length")
        return shape[0]  # type: ignore[no-any-return]

    def __format__(self: Any, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self: Any) -> str:
        value = np.asarray(self._reveal("printing"))
        prefix = f"{_public_class(self).__name__}("
        parts = [np.array2string(value, separator=", ", prefix=prefix)]
        if self.dtype.name not in ("float64", "complex128", "int64", "bool"):
            parts.append(f"dtype={self.dtype.name}")
        if self.requires_grad:
            parts.append("requires_grad=True")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        return f"{prefix}{', '.join(parts)})"

    def __reduce__(self: Any) -> tuple[Any, ...]:
        if current_mode().transforming and not self.is_leaf:
            raise HiddenValueError(_COPIED)
        grad = self.grad if self.is_leaf else None
        state = (self.numpy()[()], self.requires_grad, self.is_leaf, self.name, grad)
        return _restore, (_public_class(self), *state), getattr(self, "__dict__", None)


def _public_class(tensor: Tensor) -> type:
    """To users, a view or a gradient is just a `Tensor`."""
    kinds = type(tensor).__mro__
    return next(k for k in kinds if issubclass(k, Tensor) and "_is_internal" not in vars(k))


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
        tensor = object.__new__(kind)
        Tensor.__init__(tensor, value, requires_grad)
        tensor.grad = grad
    else:
        tensor = without_graph(value, _COPIED)
    if name is not None:
        tensor.name = name
    return tensor
