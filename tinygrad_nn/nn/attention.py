"""Multi-head attention."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..autograd.tensor import Tensor, TensorLike, as_tensor
from ..maths import split
from . import functional as F
from . import init
from .checks import caller, number, parameter_dtype, whole
from .functional.attention import as_mask, attention_weights
from .layers import Linear
from .module import Module
from .parameter import Parameter


class MultiheadAttention(Module):
    """Attention in `num_heads` subspaces at once, each `embed_dim / num_heads` wide.

    As in PyTorch, a batch is (length, batch, features) unless `batch_first` is set. One sequence
    is (length, features). `kdim` and `vdim` are the widths of keys and values, if they differ.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.embed_dim, self.num_heads = (
            whole("embed_dim", embed_dim),
            whole("num_heads", num_heads),
        )
        if embed_dim % num_heads:
            raise ValueError(f"embed_dim={embed_dim} must be a multiple of num_heads={num_heads}")
        self.dropout, self.batch_first = number("dropout", dropout, most=1), batch_first
        self.kdim = embed_dim if kdim is None else whole("kdim", kdim)
        self.vdim = embed_dim if vdim is None else whole("vdim", vdim)
        resolved = parameter_dtype(dtype)

        def weight(*shape: int) -> Tensor:
            return init.xavier_uniform_(Parameter(np.zeros(shape, resolved)))

        is_packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight: Any = weight(3 * embed_dim, embed_dim) if is_packed else None
        self.q_proj_weight: Any = None if is_packed else weight(embed_dim, embed_dim)
        self.k_proj_weight: Any = None if is_packed else weight(embed_dim, self.kdim)
        self.v_proj_weight: Any = None if is_packed else weight(embed_dim, self.vdim)
        self.in_proj_bias: Any = Parameter(np.zeros(3 * embed_dim, resolved)) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        if bias:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: TensorLike,
        key: TensorLike,
        value: TensorLike,
        key_padding_mask: TensorLike | None = None,
        need_weights: bool = True,
        attn_mask: TensorLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, shaped as `query`, and the attention weights if they are needed.

        With L queries and S keys, `attn_mask` is (L, S) or (batch · heads, L, S), and
        `key_padding_mask` is (batch, S). A boolean mask is True where a key is *hidden*; a float
        mask is added to the scores. `is_causal` hides later keys, and needs no mask.
        """
        q, k, v = map(self._to_heads, self._project(query, key, value))
        if k.shape != v.shape or q.shape[:-2] != k.shape[:-2]:
            shapes = ", ".join(str(as_tensor(x).shape) for x in (query, key, value))
            raise ValueError(
                f"{caller('attention')} needs one batch size throughout, and a value for each "
                f"key, but query, key and value have shapes {shapes}"
            )
        masks = self._masks(attn_mask, key_padding_mask, (*q.shape[:-1], k.shape[-2]))
        weights = attention_weights(q, k, masks, is_causal)
        weights = F.dropout(weights, self.dropout, self.training) if self.dropout else weights
        out = self.out_proj(self._from_heads(weights @ v))
        if not need_weights:
            return out, None
        return out, weights.mean(-3) if average_attn_weights else weights

    def _project(self, query: TensorLike, key: TensorLike, value: TensorLike) -> list[Tensor]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and query is key is value:  # self-attention takes one product
            return split(F.linear(query, packed, bias), 3, -1)
        apart = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weights = apart if packed is None else split(packed, 3)
        biases = [None] * 3 if bias is None else split(bias, 3)
        return list(map(F.linear, (query, key, value), weights, biases))

    def _to_heads(self, x: Tensor) -> Tensor:
        """Sequences as (batch, heads, length, head width), with no batch axis for just one."""
        if x.ndim not in (2, 3) or not x._value.size:
            raise ValueError(
                f"{caller('attention')} takes a sequence (length, features) or a batch of them, "
                f"none empty, but the axes before the features are {x.shape[:-1]}"
            )
        return x.reshape(*x.shape[:-1], self.num_heads, -1).moveaxis(self._time_axis(x.ndim), -2)

    def _from_heads(self, x: Tensor) -> Tensor:
        x = x.moveaxis(-2, self._time_axis(x.ndim - 1))
        return x.reshape(*x.shape[:-2], self.embed_dim)

    def _time_axis(self, ndim: int) -> int:
        return 1 if self.batch_first and ndim == 3 else 0

    def _masks(
        self, pairs: TensorLike | None, padding: TensorLike | None, scores: tuple[int, ...]
    ) -> list[Tensor]:
        """The masks, shaped to broadcast against `scores`, and True where a query may look."""
        *batch, heads, queries, keys = scores
        masks = []
        if pairs is not None:
            each_head = (heads * (batch[0] if batch else 1), queries, keys)
            mask = self._mask("attn_mask", pairs, [(queries, keys), each_head])
            masks.append(mask if mask.ndim == 2 else mask.reshape(scores))
        if padding is not None:
            mask = self._mask("key_padding_mask", padding, [(*batch, keys)])
            masks.append(mask.reshape(*batch, 1, 1, keys))
        return masks

    def _mask(self, name: str, data: TensorLike, shapes: list[tuple[int, ...]]) -> Tensor:
        mask = as_mask(name, data)
        if mask.shape not in shapes:
            raise ValueError(
                f"{name} must have shape {' or '.join(map(str, shapes))}, but has shape "
                f"{mask.shape}. Check that batch_first={self.batch_first} suits the input"
            )
        return ~mask if mask.dtype == bool else mask

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, {self.num_heads}, batch_first={self.batch_first}"
