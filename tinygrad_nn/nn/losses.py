"""The losses as modules: `criterion = nn.MSELoss()`, then `criterion(output, target)`."""

from __future__ import annotations

from typing import ClassVar

from ..autograd.tensor import TensorLike
from . import functional as F
from .activations import FunctionModule
from .checks import one_of
from .functional.losses import REDUCTIONS


class _Loss(FunctionModule):
    settings: ClassVar[tuple[str, ...]] = ("reduction",)

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = one_of("reduction", reduction, REDUCTIONS)


class MSELoss(_Loss):
    """`F.mse_loss`."""

    function = F.mse_loss


class L1Loss(_Loss):
    """`F.l1_loss`."""

    function = F.l1_loss


class HuberLoss(_Loss):
    """`F.huber_loss`."""

    function, settings = F.huber_loss, ("reduction", "delta")

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta


class HingeLoss(_Loss):
    """`F.hinge_loss`."""

    function, settings = F.hinge_loss, ("margin", "reduction")

    def __init__(self, *, margin: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin


class _WeightedLoss(_Loss):
    settings: ClassVar[tuple[str, ...]] = ("weight", "reduction")

    def __init__(self, weight: TensorLike | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)


class BCELoss(_WeightedLoss):
    """`F.binary_cross_entropy`."""

    function = F.binary_cross_entropy


class BCEWithLogitsLoss(_WeightedLoss):
    """`F.binary_cross_entropy_with_logits`."""

    function, settings = F.binary_cross_entropy_with_logits, ("weight", "reduction", "pos_weight")

    def __init__(
        self,
        weight: TensorLike | None = None,
        *,
        reduction: str = "mean",
        pos_weight: TensorLike | None = None,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.register_buffer("pos_weight", pos_weight)


class NLLLoss(_WeightedLoss):
    """`F.nll_loss`."""

    function, settings = F.nll_loss, ("weight", "ignore_index", "reduction")

    def __init__(
        self,
        weight: TensorLike | None = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index


class CrossEntropyLoss(_WeightedLoss):
    """`F.cross_entropy`."""

    function, settings = F.cross_entropy, (*NLLLoss.settings, "label_smoothing")

    def __init__(
        self,
        weight: TensorLike | None = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
