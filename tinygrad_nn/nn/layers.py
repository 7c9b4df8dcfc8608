"""PyTorch's plain layers: `Linear`, `Embedding`, `Flatten`, `Unflatten` and dropout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import maths
from ..autograd.tensor import Tensor, TensorLike, as_tensor
from ..maths.arguments import as_shape, one_axis
from . import functional as F
from .checks import number, parameter_dtype, whole
from .init import Init
from .mlp import Layer
from .module import Module
from .parameter import Parameter


class Linear(Layer):
    """z = Wx + b: a `Layer` with no activation, and PyTorch's initial weights."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        init: Init = "uniform",
        dtype: DTypeLike | None = None,
    ) -> None:
        if not isinstance(bias, bool | np.bool_ | int):
            raise TypeError(f"bias is True or False, not {bias!r}; for an activation, use nn.Layer")
        super().__init__(in_features, out_features, None, bias=bias, init=init, dtype=dtype)

    in_features = Layer.nin
    out_features = Layer.nout

    def extra_repr(self) -> str:
        return super().extra_repr().replace(", activation=None", "")


class Embedding(Module):
    """A trained vector for each id. That of `padding_idx` starts at 0 and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_embeddings = whole("num_embeddings", num_embeddings)
        self.embedding_dim = whole("embedding_dim", embedding_dim)
        self.padding_idx = padding_idx
        table = maths.randn(num_embeddings, embedding_dim)
        if padding_idx is not None:
            if whole("padding_idx", padding_idx, -num_embeddings) >= num_embeddings:
                raise ValueError(f"padding_idx must be below {num_embeddings}, not {padding_idx}")
            table[padding_idx] = 0
        self.weight: Any = Parameter(table, dtype=parameter_dtype(dtype))

    def forward(self, ids: TensorLike) -> Tensor:
        """The vector of each id, on a new last axis."""
        return F.embedding(ids, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class Flatten(Module):
    """Join the axes from `start_dim` to `end_dim`. By default, each sample becomes a vector."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: TensorLike) -> Tensor:
        """`x` with fewer axes."""
        x = as_tensor(x)
        start, end = one_axis(self.start_dim, x.ndim), one_axis(self.end_dim, x.ndim) + 1
        if start >= end:
            raise ValueError(f"start_dim {self.start_dim} comes after end_dim {self.end_dim}")
        return x.reshape(*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:])


class Unflatten(Module):
    """Split axis `dim` into axes of `unflattened_size`, one of which may be -1."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, as_shape(unflattened_size)

    def forward(self, x: TensorLike) -> Tensor:
        """`x` with more axes."""
        x = as_tensor(x)
        axis = one_axis(self.dim, x.ndim)
        return x.reshape(*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :])

    def extra_repr(self) -> str:
        return f"{self.dim}, {self.unflattened_size}"


class Dropout(Module):
    """In training, zero each element with probability `p`, and scale the rest to keep the mean."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = number("the dropout probability", p, most=1)

    def forward(self, x: TensorLike) -> Tensor:
        """`x` under a new mask, or as it is after `eval()`."""
        return F.dropout(x, self.p, self.p != 0 and self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Dropout2d(Dropout):
    """Dropout of whole channels, since a dropped pixel can be guessed from its neighbours."""

    def forward(self, x: TensorLike) -> Tensor:
        """`x` with some channels of each image zeroed, or as it is after `eval()`."""
        return F.dropout2d(x, self.p, self.p != 0 and self.training)
