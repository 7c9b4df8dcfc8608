"""detect_anomaly blames the op that made the first NaN or infinity, and no other."""

import threading

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.records import RECORDS
from tests.autograd.tools import assert_equal, work
from tinygrad_nn import Tensor, Value, nn
from tinygrad_nn.transforms.tracing import Tracer

INF, NAN = np.inf, np.nan


def report(job):
    with pytest.raises(tn.AnomalyError) as caught, tn.detect_anomaly():
        job()
    return str(caught.value)


def test_the_forward_pass_names_op_index_input_and_line():
    def job():
        shifted = Value([[3.0, 2.0], [0.5, 0.0]]) - 1
        return np.log(shifted).exp().sum()

    assert report(job) == (
        "log made nan at index (1, 0) in the forward pass, from input -0.5\n"
        f"  at {__file__}, line {job.__code__.co_firstlineno + 2}: "
        "return np.log(shifted).exp().sum()"
    )


def test_the_backward_pass_names_the_line_of_the_forward_op():
    x = Value([4.0, 0.0])

    def job():
        roots = x.sqrt()
        (roots * roots + roots).sum().backward()

    assert report(job) == (
        "sqrt made inf at index (1,) in the backward pass, in the gradient of its input 0, "
        f"from input 0\n  at {__file__}, line {job.__code__.co_firstlineno + 1}: roots = x.sqrt()"
    )
    assert x.grad is None


def huge_layer():
    layer = nn.Layer(2, 1)
    layer.weight = [[1e300, 1e300]]
    return layer


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (lambda: 1 / Tensor([1, 0]), "at index (1,) in the forward pass, from input 1; 0"),
        (lambda: Tensor(np.float32(100)).exp(), "exp made inf at index ()"),
        (lambda: Tensor([1, 1e300]) * 2**70, "multiply made inf at index (1,)"),
        (lambda: Tensor([INF, 1]) - INF, "subtract made nan at index (0,)"),
        (lambda: Tensor([NAN, -1]).log(), "log made nan at index (1,)"),
        (lambda: Tensor([[0, 1], [1, 1]]) / [NAN, 0], "divide made inf at index (0, 1)"),
        (lambda: tn.softmax([-INF, -INF]), "softmax made nan"),
        (lambda: tn.sum([1e308, 1.5e308]), "from input shape (2,) from 1e+308 to 1.5e+308\n"),
        (lambda: tn.no_grad()(tn.log)(0), "log made -inf"),
        (lambda: huge_layer()([1e10, 0]), "huge_layer()([1e10, 0])"),
        (lambda: tn.primitive(np.log, np.exp, name="mine")(-1.0), "mine made nan"),
        (lambda: ((-2) ** Value(2.0)).backward(), "its input 1, from input -2; 2"),
        (lambda: (Value(1.0) * NAN).backward(), "multiply made nan at index () in the backward"),
        (lambda: tn.grad(tn.sqrt)(Value(0.0)), "sqrt made inf at index () in the backward"),
        (lambda: tn.jvp(tn.sqrt, 0.0, 1.0), "sqrt made inf"),
        (lambda: tn.hessian(lambda x: x**1.5)(0.0), "power made inf"),
    ],
)  # fmt: skip
def test_the_op_is_named_with_the_users_line(job, words):
    found = report(job)
    assert words in found
    assert f"at {__file__}, line {job.__code__.co_firstlineno}:" in found


@pytest.mark.parametrize("on_tensors", [False, True])
@pytest.mark.parametrize(
    ("twice", "op"),
    [
        (lambda x: x + x, "add"),
        (lambda x: x[0] + x[0], "getitem"),
        (lambda x: x[[0, 0]], "getitem"),
    ],
)
def test_gradients_that_overflow_only_when_added_up(twice, op, on_tensors):
    point = Tensor([1e-300], requires_grad=on_tensors)
    found = report(lambda: tn.grad(lambda x: (twice(x.sin()) * 1e308).sum())(point))
    assert found.startswith(f"{op} made inf")
    assert "in the sum of the gradients of its input" in found


def test_an_op_that_ran_before_the_block_has_no_line():
    y = Value(0.0).sqrt()
    assert "ran outside detect_anomaly()" in report(y.backward)


def test_values_that_were_given_are_nobodys_fault():
    x = Value([1.0, 2.0, 0.0])
    with tn.detect_anomaly(), tn.detect_anomaly():
        assert tn.isnan((x - [NAN, 0, 0]).sum() * 2)
        assert tn.stack([x, x + INF]).max() == INF
        masked = tn.where([True, False, False], x, -INF).softmax()
        (masked.sum() + x.sqrt()[0]).backward()  # the infinite slope at x[2] is not used
        (x * 2).backward([0, INF, 0])
    assert_equal(x.grad, [0.5, INF, 0])


def test_every_record_passes_with_the_same_gradient():
    for record in RECORDS:
        function, arrays = tools.scalar(record.function), record.draw()
        with tn.detect_anomaly():
            found = tools.by_backward(function, arrays)
        np.testing.assert_equal(found, tools.by_backward(function, arrays), record.name)


def test_it_ends_with_its_block_and_keeps_to_its_thread():
    found = []
    made = tn.primitive(lambda x: x + INF, None)
    with tn.detect_anomaly():
        thread = threading.Thread(target=lambda: found.append(made(1.0).item()))
        thread.start()
        thread.join()
    report(lambda: made(1.0))
    assert [*found, made(1.0).item()] == [INF, INF]


def test_it_costs_nothing_when_off():
    def job():
        (Value([1.0, 2.0]) * 2).exp().sum().backward()

    job()
    before = work(job)
    assert work(tn.detect_anomaly()(job)) > 2 * before
    assert work(job) == before


def test_it_cannot_begin_inside_a_trace():
    with Tracer().running(), pytest.raises(RuntimeError, match="round the call"):
        tn.detect_anomaly()(tn.exp)(1.0)


def test_a_given_nan_does_not_hide_a_new_one_when_inputs_broadcast():
    assert "divide made nan at index (1, 1)" in str(report(lambda: tn.divide([[NAN], [0]], [1, 0])))
