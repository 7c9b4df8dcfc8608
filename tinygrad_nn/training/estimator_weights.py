"""An estimator's `coefs_` and `intercepts_`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..autograd.tensor import Tensor
from .values import set_all


class Weights(list[NDArray[Any]]):
    """Read-only copies of some parameters, transposed. Assigning an item sets its parameter."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._parameters = list(parameters)
        self._read()

    def _read(self) -> None:
        super().__init__(parameter.numpy().T for parameter in self._parameters)
        for array in self:
            array.flags.writeable = False

    def __setitem__(self, index: Any, value: Any) -> None:
        wanted = list(self)
        wanted[index] = value
        shapes, given = [array.shape for array in self], [np.shape(array) for array in wanted]
        if given != shapes:
            raise ValueError(f"the net's arrays have the shapes {shapes}, not {given}")
        changes = zip(self._parameters, self, wanted, strict=True)
        set_all({p: np.transpose(new) for p, old, new in changes if new is not old})
        self._read()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # a copy is not tied to the net

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("there is one array for each layer; assign to an item to change it")

    append = extend = insert = pop = remove = clear = reverse = sort = _refuse
    __delitem__ = __iadd__ = __imul__ = _refuse
