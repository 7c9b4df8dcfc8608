"""Optimizers, learning-rate schedules and gradient clipping."""

from ..autograd.safety import hints as _hints
from ..nn.utils import clip_grad_norm_, clip_grad_value_
from . import lr_scheduler
from .lr_scheduler import (
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    LRScheduler,
    MultiStepLR,
    OneCycleLR,
    ReduceLROnPlateau,
    StepLR,
)
from .optimizer import Optimizer, ParamGroup
from .rules import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "Optimizer",
    "ParamGroup",
    "RMSprop",
    "ReduceLROnPlateau",
    "StepLR",
    "clip_grad_norm_",
    "clip_grad_value_",
    "lr_scheduler",
]

# A spelling from PyTorch raises with the line to write.
_hints.explain_constructors([globals()[name] for name in __all__], (Optimizer, LRScheduler))
__getattr__ = _hints.missing_from(__name__, "optim")
vars(lr_scheduler)["__getattr__"] = _hints.missing_from(lr_scheduler.__name__, "lr_scheduler")
