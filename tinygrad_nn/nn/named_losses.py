"""The losses that can be asked for by name, and what each says about a model's outputs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from . import functional as F
from .activations import FunctionModule
from .checks import one_of

Score: TypeAlias = Callable[..., Any]  # (outputs, targets) -> one number

LOSSES: dict[str, Score] = {
    "cross_entropy": F.cross_entropy,
    "nll": F.nll_loss,
    "binary_cross_entropy": F.binary_cross_entropy,
    "binary_cross_entropy_with_logits": F.binary_cross_entropy_with_logits,
    "hinge": F.hinge_loss,
    "quadratic": F.quadratic_cost,
    "mse": F.mse_loss,
    "l1": F.l1_loss,
    "huber": F.huber_loss,
}
_ON_LOGITS = (F.binary_cross_entropy_with_logits, F.hinge_loss)
_ON_TARGETS = (F.binary_cross_entropy, F.quadratic_cost, F.mse_loss, F.l1_loss, F.huber_loss)


def loss_function(loss: str | Score) -> Score:
    """`loss` itself, or the function with that name: a key of `LOSSES`, or its name in `F`."""
    if isinstance(loss, type):
        raise TypeError(f"loss is a class; pass an instance of it, as in {loss.__name__}()")
    if callable(loss):
        return loss
    in_full = {function.__name__: function for function in LOSSES.values()}
    if isinstance(loss, str) and loss in in_full:
        return in_full[loss]
    return LOSSES[one_of("loss, unless it is a function of (outputs, targets),", loss, LOSSES)]


def plain_loss(loss: Score) -> Score:
    """The function inside a `functools.partial` or a loss module."""
    if isinstance(loss, FunctionModule):
        return type(loss).function
    return loss.func if isinstance(loss, functools.partial) else loss


def threshold(loss: Score, low: float) -> float | None:
    """The output that parts the labels `low` and 1, if the loss says what outputs mean."""
    if plain_loss(loss) in _ON_LOGITS:
        return 0.0
    return (low + 1) / 2 if plain_loss(loss) in _ON_TARGETS else None
