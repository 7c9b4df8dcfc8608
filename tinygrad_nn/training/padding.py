"""When a short batch can be padded to full size, with rows that count for nothing.

Every batch then has one shape, so one compiled program runs epoch after epoch.
"""

from __future__ import annotations

from .. import nn
from ..autograd.tensor import Tensor
from ..nn.named_losses import LOSSES, Score
from .metrics import half_mse

# These treat each row by itself, and draw no random numbers. A subclass might not.
_ROW_BY_ROW = (
    nn.MLP, nn.Layer, nn.Linear, nn.Sequential, nn.Identity, nn.ELU, nn.GELU, nn.LeakyReLU,
    nn.ReLU, nn.Sigmoid, nn.SiLU, nn.Softplus, nn.Tanh,
)  # fmt: skip


def is_harmless(model: nn.Module, loss: Score) -> bool:
    """Whether the loss of a batch is known to be the mean of its rows' own losses."""
    return any(loss is known for known in (*LOSSES.values(), half_mse)) and all(
        type(module) in _ROW_BY_ROW
        and not callable(getattr(module, "activation", None))
        and "forward" not in vars(module)
        for module in model.modules()
    )


def mean_of_rows(losses: Tensor, counted: Tensor) -> Tensor:
    """The mean of `losses[counted]`, in a form whose shapes do not depend on `counted`."""
    flags = counted.astype(losses.dtype)
    shares = flags / (flags.sum() * (losses.size // len(losses)))
    return (losses * shares.reshape(-1, *[1] * (losses.ndim - 1))).sum()
