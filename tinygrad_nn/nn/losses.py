"""The losses as modules: `criterion = nn.MSELoss()`, then `criterion(output, target)`."""

from __future__ import annotations

from typing import Any

from ..autograd.tensor import TensorLike
from . import functional as F
from .activations import FunctionModule
from .checks import one_of
from .functional.losses import KL_REDUCTIONS, REDUCTIONS


class _Loss(FunctionModule):
    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = one_of("reduction", reduction, REDUCTIONS)

    def _keywords(self) -> dict[str, Any]:
        return {"reduction": self.reduction}


class MSELoss(_Loss):
    """`F.mse_loss`."""

    function = F.mse_loss


class L1Loss(_Loss):
    """`F.l1_loss`."""

    function = F.l1_loss


class HuberLoss(_Loss):
    """`F.huber_loss`."""

    function = F.huber_loss

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"delta": self.delta}


class SmoothL1Loss(_Loss):
    """`F.smooth_l1_loss`."""

    function = F.smooth_l1_loss

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = beta

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"beta": self.beta}


class KLDivLoss(_Loss):
    """`F.kl_div`."""

    function = F.kl_div

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self.reduction, self.log_target = one_of("reduction", reduction, KL_REDUCTIONS), log_target

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"log_target": self.log_target}


class HingeLoss(_Loss):
    """`F.hinge_loss`."""

    function = F.hinge_loss

    def __init__(self, *, margin: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"margin": self.margin}


class _WeightedLoss(_Loss):
    weight: TensorLike | None

    def __init__(self, weight: TensorLike | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"weight": self.weight}


class BCELoss(_WeightedLoss):
    """`F.binary_cross_entropy`."""

    function = F.binary_cross_entropy


class BCEWithLogitsLoss(_WeightedLoss):
    """`F.binary_cross_entropy_with_logits`."""

    function = F.binary_cross_entropy_with_logits
    pos_weight: TensorLike | None

    def __init__(
        self,
        weight: TensorLike | None = None,
        *,
        reduction: str = "mean",
        pos_weight: TensorLike | None = None,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.register_buffer("pos_weight", pos_weight)

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"pos_weight": self.pos_weight}


class NLLLoss(_WeightedLoss):
    """`F.nll_loss`."""

    function = F.nll_loss

    def __init__(
        self,
        weight: TensorLike | None = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"ignore_index": self.ignore_index}


class CrossEntropyLoss(_WeightedLoss):
    """`F.cross_entropy`."""

    function = F.cross_entropy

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

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {
            "ignore_index": self.ignore_index,
            "label_smoothing": self.label_smoothing,
        }
