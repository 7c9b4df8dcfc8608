"""Layers and losses as plain functions, with PyTorch's names and argument order."""

from ...autograd.maths import leaky_relu, relu, sigmoid, step, tanh
from .activations import (
    ACTIVATIONS,
    activation_function,
    elu,
    gelu,
    identity,
    log_softmax,
    logsigmoid,
    silu,
    softmax,
    softplus,
)
from .classification import cross_entropy, nll_loss
from .dense import dropout, embedding, linear, one_hot
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    hinge_loss,
    huber_loss,
    l1_loss,
    mse_loss,
    quadratic_cost,
)

__all__ = [
    "ACTIVATIONS",
    "activation_function",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "hinge_loss",
    "huber_loss",
    "identity",
    "l1_loss",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "quadratic_cost",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "step",
    "tanh",
]
