"""Plain NumPy versions of the functions that NumPy lacks, written from their definitions."""

import types

import numpy as np
import scipy.linalg

import tinygrad_nn as tn


def _logsumexp(x, axis=None, keepdims=False):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def _softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def _batched(function, signature):
    """SciPy's functions take stacks only in its later versions."""
    return lambda *xs, **keywords: np.vectorize(
        lambda *each: function(*each, **keywords), [xs[0].dtype], signature=signature
    )(*xs)


def _solve_triangular(a, b, **keywords):
    signature = "(n,n),(n)->(n)" if b.ndim == 1 else "(n,n),(n,k)->(n,k)"
    return _batched(scipy.linalg.solve_triangular, signature)(a, b, **keywords)


def _scipys(name, function):
    """SciPy's function for arrays. It cannot dispatch on tensors, so they get ours."""

    def either(*args, **keywords):
        has_tensor = any(isinstance(x, tn.Tensor) for x in args)
        return (getattr(tn.linalg, name) if has_tensor else function)(*args, **keywords)

    return either


def _real_if_possible(function):
    """Later versions of NumPy give complex results even for a real spectrum."""

    def call(a):
        out = function(a)
        if isinstance(a, tn.Tensor) or np.iscomplexobj(a) or np.linalg.eigvals(a).imag.any():
            return out
        return tuple(x.real for x in out) if isinstance(out, tuple) else out.real

    return call


_SCIPY = {
    "expm": scipy.linalg.expm,
    "sqrtm": _batched(scipy.linalg.sqrtm, "(n,n)->(n,n)"),
    "solve_sylvester": _batched(scipy.linalg.solve_sylvester, "(n,n),(k,k),(n,k)->(n,k)"),
    "solve_triangular": _solve_triangular,
    "cho_factor": scipy.linalg.cho_factor,
    "cho_solve": scipy.linalg.cho_solve,
}
_EXTRAS = {
    **{name: _scipys(name, function) for name, function in _SCIPY.items()},
    "eig": _real_if_possible(np.linalg.eig),
    "eigvals": _real_if_possible(np.linalg.eigvals),
    "relu": lambda x: np.maximum(x, 0),
    "step": lambda x: (x >= 0).astype(x.dtype),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    "softplus": lambda x: np.log(1 + np.exp(x)),
    "log_sigmoid": lambda x: -np.log(1 + np.exp(-x)),
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "log_softmax": lambda x, axis=-1: np.log(_softmax(x, axis)),
}

# Stands in for `tn`. It works on arrays, and on tensors through NumPy's dispatch.
NUMPY = types.SimpleNamespace(**{**vars(np.linalg), **vars(np), **_EXTRAS})


def cofactors(a):
    return np.linalg.det(a)[..., None, None] * np.linalg.inv(a).mT


def cofactors_along(a, change):
    inverse = np.linalg.inv(a).mT
    trace = (inverse * change).sum((-2, -1), keepdims=True)
    return trace * cofactors(a) - cofactors(a) @ change.mT @ inverse


def windows(x, window):
    """Axes (batch, channel, row, column, kernel row, kernel column)."""
    _, kernel, stride, dilation = window
    span = [gap * (size - 1) + 1 for size, gap in zip(kernel, dilation, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(x, span, (2, 3))
    return every[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolve(x, weight, window):
    return np.einsum("ncijkl,ockl->noij", windows(x, window), weight)


def convolve_to_weight(g, x, window):
    return np.einsum("ncijkl,noij->ockl", windows(x, window), g)


def convolve_to_input(g, weight, window):
    x = np.zeros((len(g), weight.shape[1], *window.image), g.dtype)
    cells = windows(np.arange(x.size).reshape(x.shape), window)
    np.add.at(x.reshape(-1), cells.ravel(), np.einsum("noij,ockl->ncijkl", g, weight).ravel())
    return x


def scatter(rows, picked):
    out = np.zeros((4, 3), rows.dtype)
    out[1:3] += rows
    np.add.at(out, [0, 2, 2], picked)
    return out
