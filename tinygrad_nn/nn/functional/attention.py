"""Attention: each query takes a weighted mean of the values, by how well it matches their keys."""

from __future__ import annotations

import math

import numpy as np

from ... import maths
from ...autograd.fast.large import fusable
from ...autograd.tensor import Tensor, TensorLike, as_tensor
from ...maths.arguments import as_float
from ..checks import broadcasts_to
from .dense import dropout


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """softmax(QKᵀ / √E) V, for queries (..., L, E), keys (..., S, E) and values (..., S, V).

    A boolean mask is True where a query may look; a float mask is added to the scores.
    `is_causal` hides later keys. A query that may look nowhere gives zeros.
    """
    q = as_float(query)
    k, v = as_tensor(key, q.dtype), as_tensor(value, q.dtype)
    queries, keys, values = shapes = q.shape, k.shape, v.shape
    if min(map(len, shapes)) < 2 or queries[-1] != keys[-1] or keys[-2] != values[-2]:
        raise ValueError(
            "attention takes queries (..., L, E), keys (..., S, E) and values (..., S, V), but "
            f"got {queries}, {keys} and {values}"
        )
    masks = [] if attn_mask is None else [as_mask("attn_mask", attn_mask)]
    weights = attention_weights(q, k, masks, is_causal, scale)
    return (weights if dropout_p == 0 else dropout(weights, dropout_p)) @ v


def as_mask(name: str, data: TensorLike) -> Tensor:
    """`data` as a boolean or floating-point tensor."""
    mask = as_tensor(data)
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"{name} holds integers, which could be flags or amounts to add to the scores. "
            "Convert it with .astype(bool) or .astype(float)"
        )
    return mask


def attention_weights(
    q: Tensor, k: Tensor, masks: list[Tensor], is_causal: bool, scale: float | None = None
) -> Tensor:
    """The share that each query gives to each key. Boolean masks are True where it may look."""
    scores = (q * (1 / math.sqrt(q.shape[-1]) if scale is None else float(scale))) @ k.mT
    for mask in masks:
        if not broadcasts_to(mask.shape, scores.shape):
            raise ValueError(f"a mask of shape {mask.shape} does not fit scores of {scores.shape}")
        if mask.dtype == bool:
            scores = maths.where(mask, scores, -math.inf)
        else:
            scores = scores + as_tensor(mask, scores.dtype)
    queries, keys = map(np.arange, scores.shape[-2:])
    earlier = as_tensor(keys <= queries[:, None]) if is_causal else None
    return _softmax(scores, earlier, bool(masks))


@fusable
def _softmax(scores: Tensor, visible: Tensor | None, may_be_blind: bool) -> Tensor:
    if visible is not None:
        scores = maths.where(visible, scores, -math.inf)
    if not may_be_blind:
        return maths.softmax(scores)
    # The softmax of a row of -inf is NaN, which would spread to every gradient.
    blind = scores.detach().max(-1, keepdims=True) == -math.inf
    return maths.where(blind, 0, maths.softmax(maths.where(blind, 0, scores)))
