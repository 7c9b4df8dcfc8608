"""Layers and losses as plain functions, with PyTorch's names and argument order."""

from ...maths import leaky_relu, relu, sigmoid, step, tanh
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
from .attention import scaled_dot_product_attention
from .classification import cross_entropy, nll_loss
from .convolution import conv1d, conv2d, pad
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
from .normalization import batch_norm, layer_norm, normalize
from .pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)

__all__ = [
    "ACTIVATIONS",
    "activation_function",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "hinge_loss",
    "huber_loss",
    "identity",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "quadratic_cost",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "step",
    "tanh",
]
