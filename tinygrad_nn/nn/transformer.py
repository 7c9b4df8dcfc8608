"""The encoder of a transformer. With `is_causal=True` it is the body of a language model."""

from __future__ import annotations

import copy
from typing import Any

from numpy.typing import DTypeLike

from ..autograd.tensor import Tensor, TensorLike, as_tensor
from .attention import MultiheadAttention
from .checks import whole
from .containers import ModuleList
from .functional.activations import Activation, activation_function
from .layers import Dropout, Linear
from .module import Module
from .normalization import LayerNorm


class TransformerEncoderLayer(Module):
    """Self-attention and then a two-layer net, each added to its input.

    Each sum is normalised; or with `norm_first`, each part's input is. A batch is
    (length, batch, features) unless `batch_first` is set.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype
        )
        self.linear1 = Linear(d_model, dim_feedforward, bias, dtype=dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, dtype=dtype)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        self.activation, self.norm_first = activation_function(activation), norm_first

    def forward(
        self,
        src: TensorLike,
        src_mask: TensorLike | None = None,
        src_key_padding_mask: TensorLike | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """The next representation of each position. The masks are `MultiheadAttention`'s."""
        x = as_tensor(src, self.linear1.weight.dtype)
        h = self.norm1(x) if self.norm_first else x
        h, _ = self.self_attn(h, h, h, src_key_padding_mask, False, src_mask, is_causal=is_causal)
        x = x + self.dropout1(h)
        x = x if self.norm_first else self.norm1(x)
        h = self.linear1(self.norm2(x) if self.norm_first else x)
        x = x + self.dropout2(self.linear2(self.dropout(self.activation(h))))
        return x if self.norm_first else as_tensor(self.norm2(x))


class TransformerEncoder(Module):
    """`num_layers` copies of a layer, which start with its weights, and then `norm` if given.

    `enable_nested_tensor` and `mask_check` are accepted for PyTorch's sake, and have no effect.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        self.num_layers = whole("num_layers", num_layers)
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.norm = norm

    def forward(
        self,
        src: TensorLike,
        mask: TensorLike | None = None,
        src_key_padding_mask: TensorLike | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        """The last layer's output. Every layer gets the same masks."""
        for layer in self.layers:
            src = layer(src, mask, src_key_padding_mask, bool(is_causal))
        return src if self.norm is None else self.norm(src)
