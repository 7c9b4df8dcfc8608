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
from .channels import dropout2d, group_norm, rms_norm
from .classification import cross_entropy, nll_loss
from .convolution import conv1d, conv2d, pad
from .dense import dropout, embedding, linear, one_hot
from .enlarging import conv_transpose1d, conv_transpose2d, interpolate
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    hinge_loss,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    quadratic_cost,
    smooth_l1_loss,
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
    "conv_transpose1d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "group_norm",
    "hinge_loss",
    "huber_loss",
    "identity",
    "interpolate",
    "kl_div",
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
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "step",
    "tanh",
]
