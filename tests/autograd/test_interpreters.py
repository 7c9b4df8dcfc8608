"""What an interpreter is told. A tracer that missed one of these would replay a stale value."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_close, assert_equal
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd import ops
from tinygrad_nn.autograd.interpreter import Interpreter
from tinygrad_nn.transforms.tracing import Tracer


class Log(Interpreter):
    """Notes the hooks, and can run the ops that it saw again on other values."""

    tracing = True

    def __init__(self):
        self.steps, self.touched, self.gradients = [], [], []

    def apply(self, op, args):
        inputs = [x._value if isinstance(x, Tensor) else x for x in args]
        value = np.array(op.forward(*inputs))  # an array of its own, known by its id
        self.steps.append((op, inputs, value))
        return self.with_value(op, args, value)

    def touch(self, tensor):
        self.touched.append(tensor)

    def touch_grad(self, node, reading):
        self.gradients.append((node.name, "read" if reading else "replace"))

    def replay(self, result, argument, value):
        values = {id(argument._value): np.array(value)}
        for op, inputs, out in self.steps:
            values[id(out)] = op.forward(*(values.get(id(x), x) for x in inputs))
        return values[id(result._value)]


def by_backward(function):
    def gradient(x):
        leaf = Value(x)
        function(leaf).backward()
        return leaf.grad

    return gradient


@pytest.mark.parametrize("differentiate", [tn.grad, by_backward])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (x * x).sum(), [-2, 8]),
        (lambda x: tn.where(x > 0, x.sqrt(), 0).sum(), [0, 0.25]),
        (lambda x: tn.where(x > 0, x.sqrt()[::-1].flip(), 0).sum(), [0, 0.25]),
        (lambda x: x.sqrt()[x.argmax()], [0, 0.25]),
    ],
)
def test_a_traced_gradient_follows_new_values(function, expected, differentiate):
    x, log = Tensor([9.0, -1.0]), Log()
    with np.errstate(invalid="ignore"):
        with log.running():
            gradient = differentiate(function)(x)
        assert_equal(log.replay(gradient, x, [-1.0, 4.0]), expected)


@pytest.mark.parametrize("shape", [(2,), (2, 2)])
def test_a_number_written_through_a_mask_has_a_trace_of_fixed_shapes(shape):
    def filled(v):
        y = tn.zeros(shape)
        y[x > 0] = v
        return (y * np.arange(1, 1 + y.size).reshape(shape)).sum()

    x, log = Tensor([1.0, -1.0]), Log()
    with log.running():
        gradient = tn.grad(filled)(2.0)
    assert ops.getitem not in [op for op, _, _ in log.steps]
    assert gradient.item() == {(2,): 1, (2, 2): 3}[shape]
    assert log.replay(gradient, x, [1.0, 1.0]) == {(2,): 3, (2, 2): 10}[shape]


def test_fixed_slices_add_no_masks_to_a_trace():
    x, log = Value([1.0, 2.0]), Log()
    with log.running():
        x.exp()[::-1].sum().backward()
    assert ops.where not in [op for op, _, _ in log.steps]


def test_a_leafs_gradient_is_read_and_an_inner_one_replaced():
    x, log = Value(2.0, "x"), Log()
    y = 3 * x
    y.name = "y"
    y.backward()
    with log.running():
        y.backward()
    assert set(log.gradients) == {("x", "read"), ("y", "replace")}
    assert x.grad.item() == 6


def test_using_a_gradient_reads_it_and_clearing_it_does_not():
    x, log = Value(2.0, "x"), Log()
    with log.running():
        x.zero_grad()
        assert x.grad is None
    assert log.gradients == [("x", "replace"), ("x", "read")]


def test_a_tensor_is_touched_before_it_is_given_a_new_value():
    x, log = Value(2.0), Log()
    with log.running():
        x.data = 3.0
    assert any(tensor is x for tensor in log.touched)


class Names(Interpreter):
    """Notes each op, with the shape of its result."""

    def __init__(self):
        self.seen = []

    def apply(self, op, args):
        out = super().apply(op, args)
        self.seen.append((op.name, out.shape))
        return out


def test_each_interpreter_sees_the_ops_as_the_one_inside_it_hands_them_on():
    outer, inner, x = Names(), Names(), Tensor(np.ones((5, 2)))
    outer.call(tn.vmap(lambda row: inner.call(tn.detect_anomaly()(tn.exp), row)), x)
    assert inner.seen == [("exp", (2,))]
    assert ("exp", (5, 2)) in outer.seen


LAYERS = {
    "anomaly": tn.detect_anomaly(),
    "names": lambda f: lambda x: Names().call(f, x),
    "vmap": lambda f: lambda x: tn.vmap(f)(tn.stack([x * 2, x]))[1],
    "jvp": lambda f: lambda x: tn.jvp(f, x, x)[0],
    "vjp": lambda f: lambda x: tn.vjp(f, x)[0],
    "trace": lambda f: lambda x: Tracer().call(f, x),
}


@pytest.mark.parametrize("order", [*itertools.permutations(LAYERS, 3)], ids="-".join)
def test_interpreters_nest_in_any_order(order):
    if "trace" in order and "anomaly" in order[: order.index("trace")]:
        order = order[::-1]  # a replay could not look for anomalies, so that raises

    def cost(x):
        y = x * 1
        y[1:] *= x[:-1]
        return (y.softplus() * tn.where(x > 0, x, 0)).sum()

    x, wrapped = Tensor([0.0, 1.0, -2.0, 3.0]), tn.grad(cost)
    for name in order:
        wrapped = LAYERS[name](wrapped)
    assert_close(wrapped(x), tn.grad(cost)(x).numpy(), 1e-15)
    assert_close(tn.jacobian(wrapped)(x), tn.hessian(cost)(x).numpy(), 1e-14)


def test_a_trace_keeps_composite_ops_and_detach():
    tracer = Tracer()
    tracer.call(lambda x: x.softplus() * x.detach(), Tensor([0.0]))
    assert [step.op.name for step in tracer.steps] == ["softplus", "detach", "multiply"]


def test_an_expanded_op_keeps_its_own_slope():
    compiled = tn.jit(tn.value_and_grad(tn.softplus))
    assert compiled(np.float64(0))[1] == 0.5
    assert "log1p" in compiled.inspect(np.float64(0)).trace


def test_tracing_needs_no_compiler():
    script = "import sys, tinygrad_nn.transforms.tracing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "tracing" in loaded and "llvmlite" not in loaded and "nn.compiler" not in loaded
