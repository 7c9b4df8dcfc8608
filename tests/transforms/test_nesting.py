"""Loops, branches and recomputation under every transform, against plain Python."""

import functools

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import traces
from tests.transforms.loops import PROGRAMS, PYTHON, inputs, only_native
from tinygrad_nn.autograd import trees

BOTH = (0, 1)


def _filling(x):
    out = tn.zeros(2)  # a check that kept this alive would make it pass for a tensor from outside
    out[0] = x[0] * x[1]
    return out


@pytest.mark.parametrize("f", [_filling, tn.diag, lambda x: tn.cond(x[0] > 0, _filling, tn.sin, x)])
def test_gradcheck_takes_a_batched_function_that_fills_its_own_tensor(f):
    assert tn.gradcheck(tn.vmap(f), np.array([[1.0, 2.0], [-3.0, 0.5]]))


def test_gradcheck_takes_a_batched_forward_derivative_of_eigenvalues():
    def change(x):
        return tn.jvp(lambda x: np.linalg.eigvalsh(tn.diag(x) + 0.1), x, np.ones(3))[1]

    assert tn.gradcheck(
        lambda x: tn.vmap(change)(tn.stack([2 * x, x]))[1], np.array([0.3, 0.9, 1.7])
    )


def _looped(f, in_axes=(0, 0)):
    def each(*args):
        pairs = list(zip(args, in_axes, strict=True))
        results = [f(*(x if axis is None else x[k] for x, axis in pairs)) for k in range(3)]
        columns = zip(*map(trees.leaves, results), strict=True)
        return trees.with_leaves(results[0], [tn.stack(column) for column in columns])

    return each


def _batch(v):
    return tn.stack([v, -v, tn.sin(7 * v)])


def _size(f):
    return lambda *args: sum(tn.sin(x).sum() for x in trees.leaves(f(*args)))


def _by_backward(f):
    def gradients(w, x):
        w, x = (tn.Tensor(v.detach(), requires_grad=True) for v in (w, x))
        (f(w, x) + w.sum() + x.sum()).backward()
        return w.grad, x.grad

    return gradients


def _forward(f):
    return lambda w, x: tn.jvp(f, (w, x), (tn.cos(w), x * x))[1]


# Each takes the function, and either vmap or a Python loop.
TRANSFORMS = {
    "value": lambda f, vmap: f,
    "grad": lambda f, vmap: tn.grad(f, BOTH),
    "backward": lambda f, vmap: _by_backward(f),
    "jvp": lambda f, vmap: _forward(f),
    "grad of grad": lambda f, vmap: tn.grad(_size(tn.grad(f, BOTH)), BOTH),
    "jvp of grad": lambda f, vmap: _forward(tn.grad(f, BOTH)),
    "grad of jvp": lambda f, vmap: tn.grad(_forward(f), BOTH),
    "third": lambda f, vmap: tn.grad(_size(tn.grad(_size(tn.grad(f)))), BOTH),
    "hessian": lambda f, vmap: tn.hessian(f),
    "vmap": lambda f, vmap: lambda w, x: vmap(f)(_batch(w), _batch(x)),
    "vmap of grad": lambda f, vmap: lambda w, x: vmap(tn.grad(f, BOTH), (None, 0))(w, _batch(x)),
    "grad of vmap": lambda f, vmap: tn.grad(
        _size(lambda w, x: vmap(f, (0, None))(_batch(w), x)), BOTH
    ),
    "grad of vmap of grad": lambda f, vmap: tn.grad(
        _size(lambda w, x: vmap(tn.grad(f), (None, 0))(w, _batch(x))), BOTH
    ),
    "grad of two vmaps": lambda f, vmap: tn.grad(
        _size(lambda w, x: vmap(vmap(f, (None, 0)), (0, None))(_batch(w), _batch(x))), BOTH
    ),
}


def assert_close(actual, expected):
    for got, wanted in zip(trees.leaves(actual), trees.leaves(expected), strict=True):
        got, wanted = (tn.Tensor(x).numpy() for x in (got, wanted))
        assert got.shape == wanted.shape and np.isfinite(wanted).all()
        np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-11 * abs(wanted).max())


def _pair(program, transform):
    ours = TRANSFORMS[transform](functools.partial(program, tn), tn.vmap)
    return ours, TRANSFORMS[transform](functools.partial(program, PYTHON), _looped)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_eager_code_gives_what_plain_python_does(program, transform):
    ours, plain = _pair(program, transform)
    arrays = [*map(tn.Tensor, inputs())]
    assert_close(ours(*arrays), plain(*arrays))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_compiled_code_gives_what_plain_python_does(program, transform):
    ours, plain = _pair(program, transform)
    compiled = tn.jit(ours)
    for seed in range(3):
        with only_native():
            found = compiled(*inputs(seed))
        assert_close(found, plain(*map(tn.Tensor, inputs(seed))))
    assert traces(compiled) == 1
