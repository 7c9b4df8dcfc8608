"""PyTorch's names for things that have NumPy's names here. Each raises, and says what to write."""

from __future__ import annotations

from typing import NoReturn


class _Instead:
    def __init__(self, cure: str) -> None:
        self._cure = cure

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(
            f"a tensor has no .{self._name}, which is PyTorch's name; {self._cure}"
        )


class Hints:
    """A `__getattr__` could do this too, but would slow every attribute of every tensor."""

    __slots__ = ()

    view = _Instead("write x.reshape(...)")
    permute = _Instead("write x.transpose(...)")
    t = _Instead("write x.T")
    unsqueeze = _Instead("write x.expand_dims(axis)")
    expand = _Instead("write x.broadcast_to(shape)")
    dim = _Instead("write x.ndim")
    numel = _Instead("write x.size")
    clone = _Instead("write x.copy()")
    clamp = _Instead("write x.clip(low, high)")
    pow = _Instead("write x ** y")
    eq = _Instead("write x == y")
    bmm = _Instead("write x @ y")
    mm = _Instead("write x @ y")
    gather = _Instead("write x.take_along_axis(index, axis)")
    masked_fill = _Instead("write tn.where(mask, value, x)")
    chunk = _Instead("write x.split(count, axis)")
    float = _Instead('write x.astype("float32")')
    double = _Instead('write x.astype("float64")')
    long = _Instead("write x.astype(int)")
    to = _Instead("write x.astype(dtype); there are no devices")
    cpu = _Instead("leave it out")
    contiguous = _Instead("leave it out")
    requires_grad_ = _Instead("write x.requires_grad = True")
    retain_grad = _Instead("leave it out: every tensor in a graph keeps its gradient")

    def __dir__(self) -> list[str]:
        names = object.__dir__(self)
        return [name for name in names if name[0] == "_" or name not in vars(Hints)]
