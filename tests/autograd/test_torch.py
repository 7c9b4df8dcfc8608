"""PyTorch as a second oracle, on the records and on random programs."""

import types
import warnings

import numpy as np
import pytest
from hypothesis import given

from tests.autograd import tools
from tests.autograd.programs import programs
from tests.autograd.records import RECORDS
from tinygrad_nn import Tensor

torch = pytest.importorskip("torch")
# PyTorch's own implementation of NumPy's names, which keeps its gradients.
tnp = pytest.importorskip("torch._numpy")


def native(function):
    """A function of PyTorch's tensors, for its NumPy-like arrays."""
    return lambda x, *args, **keywords: tnp.ndarray(function(x.tensor, *args, **keywords))


def logsumexp(x, axis=None, keepdims=False):
    return torch.logsumexp(x, tuple(range(x.ndim)) if axis is None else axis, keepdims)


def prod(x, axis=None, keepdims=False):
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis).tolist()
    for k in axes:
        x = x.prod(k, keepdim=True)
    return x if keepdims else x.squeeze(tuple(axes))


F = torch.nn.functional
TORCH = types.SimpleNamespace(
    **{
        **vars(tnp.linalg),
        **vars(tnp),
        "relu": native(F.relu),
        "step": native(lambda x: (x >= 0).to(x.dtype)),
        "sigmoid": native(F.sigmoid),
        "leaky_relu": native(F.leaky_relu),
        "softplus": native(F.softplus),
        "log_sigmoid": native(F.logsigmoid),
        "expm": native(torch.linalg.matrix_exp),
        "solve_triangular": lambda a, b: tnp.ndarray(
            torch.linalg.solve_triangular(a.tensor, b.tensor, upper=True)
        ),
        "prod": native(prod),
        "logsumexp": native(logsumexp),
        "softmax": native(lambda x, axis=-1: F.softmax(x, axis)),
        "log_softmax": native(lambda x, axis=-1: F.log_softmax(x, axis)),
    }
)


def slopes(out, inputs):
    if not out.requires_grad:
        return [torch.zeros_like(x) for x in inputs]
    return torch.autograd.grad(out, inputs, create_graph=True, materialize_grads=True)


def compare(case, arrays):
    """Check the value, the gradient and a product of the Hessian with a vector."""
    inputs = [torch.tensor(a, requires_grad=tools.is_float(a)) for a in arrays]
    out = case.call(TORCH, *map(tnp.ndarray, inputs)).tensor
    tools.assert_close(case.function(*map(Tensor, arrays)), out.detach().numpy(), 1e-11)
    inputs = [x for x in inputs if x.requires_grad]
    if not inputs:
        return
    ours, along = tools.scalar(case.function), tools.directions(arrays)
    first = slopes(
        (out.double() * 0.5 * torch.tensor(tools.weights(out.shape))).sin().sum(), inputs
    )
    second = slopes(
        sum((g * torch.tensor(d)).sum() for g, d in zip(first, along, strict=True)), inputs
    )
    for function, theirs in [(ours, first), (tools.slope_along(ours, along), second)]:
        for found, expected in zip(tools.by_backward(function, arrays), theirs, strict=True):
            tools.assert_close(found, expected.detach().numpy(), 1e-9)


@pytest.mark.parametrize("record", [r for r in RECORDS if r.torch], ids=lambda r: r.name)
def test_records(record):
    compare(record, record.draw())


@given(programs(kinks=True).filter(lambda program: "::-1" not in "".join(program.steps)))
def test_programs(program):
    compare(program, program.draw())


def test_pytorchs_tensors_are_data():
    theirs = torch.ones(2)
    with warnings.catch_warnings(action="error"):
        ours = Tensor(theirs)
    theirs += 1
    assert (ours.tolist(), ours.dtype) == ([1, 1], np.float32)
