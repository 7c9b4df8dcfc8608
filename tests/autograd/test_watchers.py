"""What an interpreter is told. A tracer that missed one of these would replay a stale value."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_equal
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd import ops
from tinygrad_nn.autograd.modes import Interpreter, changed_mode


class Log(Interpreter):
    """Notes the hooks, and can run the ops that it saw again on other values."""

    tracing = True

    def __init__(self):
        self.steps, self.touched, self.gradients = [], [], []

    def run(self, op, inputs):
        out = np.array(op.forward(*inputs))  # an array of its own, known by its id
        self.steps.append((op, inputs, out))
        return out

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
        with changed_mode(interpreter=log):
            gradient = differentiate(function)(x)
        assert_equal(log.replay(gradient, x, [-1.0, 4.0]), expected)


@pytest.mark.parametrize("shape", [(2,), (2, 2)])
def test_a_number_written_through_a_mask_has_a_trace_of_fixed_shapes(shape):
    def filled(v):
        y = tn.zeros(shape)
        y[x > 0] = v
        return (y * np.arange(1, 1 + y.size).reshape(shape)).sum()

    x, log = Tensor([1.0, -1.0]), Log()
    with changed_mode(interpreter=log):
        gradient = tn.grad(filled)(2.0)
    assert ops.getitem not in [op for op, _, _ in log.steps]
    assert gradient.item() == {(2,): 1, (2, 2): 3}[shape]
    assert log.replay(gradient, x, [1.0, 1.0]) == {(2,): 3, (2, 2): 10}[shape]


def test_fixed_slices_add_no_masks_to_a_trace():
    x, log = Value([1.0, 2.0]), Log()
    with changed_mode(interpreter=log):
        x.exp()[::-1].sum().backward()
    assert ops.where not in [op for op, _, _ in log.steps]


def test_a_leafs_gradient_is_read_and_an_inner_one_replaced():
    x, log = Value(2.0, "x"), Log()
    y = 3 * x
    y.name = "y"
    y.backward()
    with changed_mode(interpreter=log):
        y.backward()
    assert set(log.gradients) == {("x", "read"), ("y", "replace")}
    assert x.grad.item() == 6


def test_using_a_gradient_reads_it_and_clearing_it_does_not():
    x, log = Value(2.0, "x"), Log()
    with changed_mode(interpreter=log):
        x.zero_grad()
        assert x.grad is None
    assert log.gradients == [("x", "replace"), ("x", "read")]


def test_a_tensor_is_touched_before_it_is_given_a_new_value():
    x, log = Value(2.0), Log()
    with changed_mode(interpreter=log):
        x.data = 3.0
    assert any(tensor is x for tensor in log.touched)


def test_detect_anomaly_leaves_another_interpreter_in_place():
    log = Log()
    log.tracing = False
    with changed_mode(interpreter=log), tn.detect_anomaly():
        tn.exp(1.0)
    assert [op for op, _, _ in log.steps] == [ops.exp]
