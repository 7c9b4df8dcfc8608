"""Each feature through each interface, beside PyTorch's, in float32.

A case is a function of a library and a size n. It returns the thing to time.
"""

import functools
import tempfile
import types
from pathlib import Path

import numpy as np

from benchmarks.engines import repeated

# Each is timed forward and backward, on matrices x and y of n × (n + 3) numbers in (0.1, 1.1).
OPS = {
    "arithmetic": lambda m, x, y: (x + y) * x - y / x,
    "broadcasting": lambda m, x, y: x * y[0] + y[:, :1],
    "power": lambda m, x, y: x**3 + x**y,
    "exp, log": lambda m, x, y: m.exp(x) + m.log(y),
    "sin, tanh": lambda m, x, y: m.sin(x) + m.tanh(y),
    "abs, sqrt": lambda m, x, y: m.abs(x) + m.sqrt(y),
    "maximum, clip": lambda m, x, y: m.maximum(x, y) + m.clip(x, 0.3, 0.7),
    "where": lambda m, x, y: m.where(x > y, x, y),
    "sum, mean": lambda m, x, y: m.sum(x, 0) + m.mean(y, 0),
    "max": lambda m, x, y: getattr(m, "amax", m.max)(x, 1),
    "var": lambda m, x, y: m.var(x, 1),
    "prod": lambda m, x, y: m.prod(x + 0.4, 1),
    "cumsum": lambda m, x, y: m.cumsum(x, 1),
    "sort": lambda m, x, y: m.sort(x)[0] if m.__name__ == "torch" else m.sort(x),
    "reshape, transpose": lambda m, x, y: x.T.reshape(-1) * y.reshape(-1),
    "concatenate, stack": lambda m, x, y: m.stack([m.concatenate([x, y]), m.concatenate([y, x])]),
    "roll, tril": lambda m, x, y: m.roll(x, 1, 1) + m.tril(y),
    "slices": lambda m, x, y: x[1:, ::2] * y[:-1, ::2],
    "index arrays": lambda m, x, y: x[y.argmax(0) % len(x)],
    "matmul": lambda m, x, y: x @ y.T,
    "einsum": lambda m, x, y: m.einsum("ij,kj->ik", x, y),
    "norm": lambda m, x, y: m.linalg.norm(x),
    "solve": lambda m, x, y: m.linalg.solve(x[:, 3:] + len(x) * m.diag(y[:, 0]), y),
    "cholesky": lambda m, x, y: m.linalg.cholesky(x @ x.T + m.diag(y[:, 0] + 1)),
}
# These are timed beside JAX too.
SCIENCE = {
    "eigh": lambda m, x, y: m.sum(m.linalg.eigh(x @ x.T + m.diag(y[:, 0]))[0] ** 2),
    "svd": lambda m, x, y: m.sum(m.linalg.svd(x, full_matrices=False)[1]),
    "qr": lambda m, x, y: m.linalg.qr(x.T)[1],
    "expm": lambda m, x, y: m.expm(x[:, 3:] / len(x)),
    "gammaln": lambda m, x, y: m.special.gammaln(x),
    "erf, log_ndtr": lambda m, x, y: m.special.erf(x) + m.special.log_ndtr(y),
    "normal density": lambda m, x, y: m.normal(x, 0.3, y),
    "gamma density": lambda m, x, y: m.gamma(x, y + 1),
    "complex arithmetic": lambda m, x, y: m.abs((x + 1j * y) * (y - 1j * x) + 1),
    "rfft, irfft": lambda m, x, y: m.fft.irfft(m.fft.rfft(x) * m.fft.rfft(y)),
    "cumprod, kron": lambda m, x, y: m.kron(m.cumprod(x * 0.1 + 0.94, 1), y[:1, :2] * 1),
}
METHODS = {
    "sigmoid": lambda m, x, y: x.sigmoid(),
    "relu": lambda m, x, y: (x - y).relu(),
    "softmax": lambda m, x, y: x.softmax(1) * y,
    "logsumexp": lambda m, x, y: x.logsumexp(1),
    "topk": lambda m, x, y: m.topk(x, 5)[0],
}
# The module, and the shape of its input.
LAYERS = {
    "Linear": lambda nn, n: (nn.Linear(n, n), (n, n)),
    "GELU": lambda nn, n: (nn.GELU(), (n, n)),
    "SiLU": lambda nn, n: (nn.SiLU(), (n, n)),
    "ELU": lambda nn, n: (nn.ELU(), (n, n)),
    "Softplus": lambda nn, n: (nn.Softplus(), (n, n)),
    "LeakyReLU": lambda nn, n: (nn.LeakyReLU(), (n, n)),
    "Dropout": lambda nn, n: (nn.Dropout(0.3), (n, n)),
    "LayerNorm": lambda nn, n: (nn.LayerNorm(n), (n, n)),
    "RMSNorm": lambda nn, n: (nn.RMSNorm(n), (n, n)),
    "GroupNorm": lambda nn, n: (nn.GroupNorm(3, 6), (n // 4, 6, 13, 13)),
    "BatchNorm1d": lambda nn, n: (nn.BatchNorm1d(n), (n, n)),
    "BatchNorm2d": lambda nn, n: (nn.BatchNorm2d(5), (n // 4, 5, 13, 13)),
    "Embedding": lambda nn, n: (nn.Embedding(n, n), n),
    "Conv1d": lambda nn, n: (nn.Conv1d(5, 9, 3), (n // 4, 5, 61)),
    "Conv2d": lambda nn, n: (nn.Conv2d(5, 9, 3, padding=1), (n // 4, 5, 13, 13)),
    "ConvTranspose2d": lambda nn, n: (nn.ConvTranspose2d(5, 9, 4, 2), (n // 4, 5, 7, 7)),
    "Upsample": lambda nn, n: (nn.Upsample(scale_factor=2), (n // 4, 5, 13, 13)),
    "MaxPool2d": lambda nn, n: (nn.MaxPool2d(2), (n // 4, 5, 14, 14)),
    "AvgPool2d": lambda nn, n: (nn.AvgPool2d(2), (n // 4, 5, 14, 14)),
    "RNNCell": lambda nn, n: (nn.RNNCell(n, n), (n, n)),
    "GRUCell": lambda nn, n: (nn.GRUCell(n, n), (n, n)),
    "LSTMCell": lambda nn, n: (nn.LSTMCell(n, n), (n, n)),
    "MultiheadAttention": lambda nn, n: (nn.MultiheadAttention(24, 3), (n // 4, 7, 24)),
    "TransformerEncoderLayer": lambda nn, n: (
        nn.TransformerEncoderLayer(24, 3, 48, batch_first=True),
        (n // 4, 7, 24),
    ),
}
LOSSES = (
    "mse_loss", "l1_loss", "huber_loss", "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "cross_entropy", "smooth_l1_loss",
)  # fmt: skip
OPTIMIZERS = {"SGD": {"momentum": 0.9}, "RMSprop": {}, "Adam": {}, "AdamW": {}}
OPTIMIZERS |= {"Adagrad": {}, "Adadelta": {}}
TRANSFORMS = ("grad", "jvp", "vjp", "jacobian", "hessian")
FILES = ("save", "load")
NAMES = [*OPS, *SCIENCE, *METHODS, *LAYERS, *LOSSES, *OPTIMIZERS, *TRANSFORMS, *FILES]


@functools.cache
def _library(interface):
    if interface == "PyTorch":
        import torch as m

        leaf = functools.partial(m.tensor, requires_grad=True)
        return types.SimpleNamespace(m=m, nn=m.nn, data=m.tensor, leaf=leaf, func=m.func)
    import tinygrad_nn as m

    return types.SimpleNamespace(m=m, nn=m.nn, data=m.Tensor, leaf=m.Value, func=m)


def _science(m):
    """A library's functions, with one spelling for those that each names in its own way."""
    if m.__name__ == "torch":
        laws = m.distributions
        own = {
            "expm": m.linalg.matrix_exp,
            "normal": lambda x, *others: laws.Normal(*others, validate_args=False).log_prob(x),
            "gamma": lambda x, a: laws.Gamma(a, 1.0, validate_args=False).log_prob(x),
        }
        return types.SimpleNamespace(**vars(m) | own)
    if m.__name__ == "jax.numpy":
        from jax import scipy
    else:
        scipy = m
    names = ("linalg", "fft", "sum", "diag", "abs", "kron", "cumprod")
    return types.SimpleNamespace(
        **{name: getattr(m, name) for name in names}, special=scipy.special,
        expm=scipy.linalg.expm, normal=scipy.stats.norm.logpdf, gamma=scipy.stats.gamma.logpdf,
    )  # fmt: skip


def _in_jax(name, n):
    import jax

    function = functools.partial(SCIENCE[name], _science(jax.numpy))
    x, y = (jax.numpy.asarray(_random(n, n + 3, seed=seed)) for seed in (1, 2))
    seed = jax.numpy.asarray(_random(*function(x, y).shape))

    @jax.jit
    def both(x, y, seed):
        out, pullback = jax.vjp(function, x, y)
        return out, pullback(seed)

    return repeated(lambda: both(x, y, seed), lambda last: jax.block_until_ready(last) and None)


def _random(*shape, seed=0):
    return (np.random.default_rng(seed).random(shape) + 0.1).astype(np.float32)


def _with_backward(lib, leaves, function):
    with lib.m.no_grad():
        seed = lib.data(_random(*function().shape))

    def step():
        for leaf in leaves:
            leaf.grad = None
        function().backward(seed)

    return step


def _op(lib, name, n, namespace):
    x, y = (lib.leaf(_random(n, n + 3, seed=seed)) for seed in (1, 2))
    function = (OPS | SCIENCE | METHODS)[name]
    namespace = _science(namespace) if name in SCIENCE else namespace
    return _with_backward(lib, [x, y], lambda: function(namespace, x, y))


def _layer(lib, name, n):
    layer, shape = LAYERS[name](lib.nn, n)
    layer = layer.float()
    x = lib.data(np.arange(n) * 7 % n) if shape == n else lib.leaf(_random(*shape) - 0.6)
    inputs = [x] * (3 if name == "MultiheadAttention" else 1)

    def forward():
        out = layer(*inputs)
        return out[0] if isinstance(out, tuple) else out

    return _with_backward(lib, [x, *layer.parameters()], forward)


def _loss(lib, name, n):
    x, function = lib.leaf(_random(n, n) / 1.2), getattr(lib.nn.functional, name)
    y = lib.data(np.arange(n) if name == "cross_entropy" else _random(n, n, seed=1) / 1.2)
    return _with_backward(lib, [x], lambda: function(x, y))


def _optimizer(lib, name, n):
    params = [lib.leaf(_random(*shape)) for shape in [(n, n), (n,), (n, n), (n,)]]
    for p in params:
        p.grad = lib.data(_random(*p.shape, seed=1))
    is_fused = lib.m.__name__ == "torch" and name.startswith("Adam")
    options = OPTIMIZERS[name] | ({"fused": True} if is_fused else {})
    return getattr(lib.m.optim, name)(params, lr=1e-6, **options).step


def _transform(lib, name, n):
    matrix, x = lib.data(_random(n, n) / n), lib.data(_random(n))

    def vector(x):
        return (matrix @ x).tanh()

    def scalar(x):
        return vector(x).sum()

    jacobian = getattr(lib.func, "jacrev", None) or lib.func.jacobian
    return {
        "grad": lambda: lib.func.grad(scalar)(x),
        "jvp": lambda: lib.func.jvp(vector, (x,), (x,)),
        "vjp": lambda: lib.func.vjp(vector, x)[1](x),
        "jacobian": lambda: jacobian(vector)(x),
        "hessian": lambda: lib.func.hessian(scalar)(x),
    }[name]


def _file(lib, name, n):
    folder = tempfile.TemporaryDirectory()
    state = lib.nn.Sequential(lib.nn.Linear(n, n), lib.nn.Linear(n, n)).float().state_dict()

    def save():
        lib.m.save(state, Path(folder.name, "weights.safetensors" if lib.func is lib.m else "pt"))

    save()
    (path,) = Path(folder.name).iterdir()
    return save if name == "save" else lambda: lib.m.load(Path(folder.name, path.name))


def case(interface, name, n):
    """`interface` is "PyTorch", "eager", "np.*", "tn.jit" or "jax.jit"."""
    if interface == "jax.jit":
        return _in_jax(name, n) if name in SCIENCE else None
    if (interface == "np.*" and name not in OPS) or (interface == "tn.jit" and name in FILES):
        return None
    lib = _library(interface)
    op = functools.partial(_op, namespace=np if interface == "np.*" else lib.m)
    groups = [(OPS | SCIENCE | METHODS, op), (LAYERS, _layer), (LOSSES, _loss)]
    groups += [(OPTIMIZERS, _optimizer), (TRANSFORMS, _transform), (FILES, _file)]
    step = next(build for names, build in groups if name in names)(lib, name, n)
    return repeated(lib.m.jit(step) if interface == "tn.jit" else step, lambda _: None)
