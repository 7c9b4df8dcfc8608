"""What `gradcheck` takes, what it refuses, and that it leaves everything as it was."""

import dataclasses
import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess

import tinygrad_nn as tn
from tests.check.planting import failure
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F

X = np.array([0.3, -1.1, 2.0])


def names(report):
    return [checked.name for checked in report.inputs]


def test_every_floating_point_input_is_differentiated():
    def f(number, array, tensor, table, nested, index, mode, flag):
        assert (mode, flag) == ("text", True)
        pair = nested["pair"]
        return number * array[index] + tensor, {"total": table.sum() * pair.a * pair.b[0]}

    pair = namedtuple("Pair", "a b")(2.0, [1.0, 2])
    table = pd.DataFrame({"u": [1.0, 2.0], "v": [3, 4]})
    report = tn.gradcheck(f, 1.5, X[::-1], tn.Tensor(X), table, {"pair": pair}, 1, "text", True)
    assert names(report) == [
        "number", "array", "tensor", "table", "nested['pair'][0]", "nested['pair'][1]",
    ]  # fmt: skip
    assert report.notes == ["Integers are held fixed: index."]
    assert report.inputs[3].worst.output == (1,)


def test_integers_are_differentiated_if_there_is_nothing_else():
    assert tn.gradcheck(lambda x: x * x, 3).worst.worst.analytic == 6
    assert tn.gradcheck(lambda x: x.relu(), [0, 2]).kinks == {"x": [(0,)]}


def test_one_tensor_in_two_places_or_also_in_a_closure():
    w = tn.Value(X)
    assert names(tn.gradcheck(lambda a, b: a * b.exp(), w, w)) == ["a", "b"]
    entries = tn.gradcheck(lambda v: (v * w).sum(), w).inputs[0].entries
    assert_allclose([entry.analytic for entry in entries], 2 * X)
    inner = w * 2
    assert tn.gradcheck(lambda v: v * inner, w) and tn.gradcheck(tn.sin, inner)
    twins = tn.Value(1.0, name="p"), tn.Value(2.0, name="p")
    assert names(tn.gradcheck(lambda a, b: a * b, *twins)) == ["p", "p'"]


def test_a_model_with_a_loss_or_as_an_input():
    model, x = nn.MLP(3, [2], dtype="float32").freeze(), tn.randn(4, 3)
    report = tn.gradcheck(model, x, [0.0, 1, 1, 0], loss=F.cross_entropy)
    assert names(report) == ["layers.0.weight", "layers.0.bias", "x"]
    assert set(names(tn.gradcheck(model.forward, x))) == set(names(report))
    assert names(tn.gradcheck(lambda m: m(x), model)) == ["m.layers.0.weight", "m.layers.0.bias"]


def test_a_neuron_of_a_layer():
    layer = nn.Layer(3, 2, "tanh")
    report = tn.gradcheck(layer.neurons[1], X)
    assert [entry.analytic != 0 for entry in report.inputs[1].entries] == [False, True]


def test_transforms_and_no_grad_do_not_get_in_the_way():
    with tn.no_grad():
        assert tn.gradcheck(tn.sin, 0.0).worst.worst.analytic == 1
    with tn.detect_anomaly():
        assert tn.gradcheck(tn.log, 1e-3)
    assert tn.gradcheck(tn.grad(lambda x: (x.sin() ** 2).sum()), X, order=2)


def test_a_compiled_function_is_checked_through_its_graph():
    pytest.importorskip("llvmlite")
    compiled = tn.jit(lambda x: (x.sin() * x).sum())
    compiled(tn.Tensor(X))
    entries = tn.gradcheck(compiled, X).inputs[0].entries
    assert_allclose([entry.analytic for entry in entries], np.sin(X) + X * np.cos(X))


@pytest.mark.parametrize("fails", [False, True])
def test_values_gradients_buffers_and_the_generator_are_left_as_they_were(fails):
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).to("float32")
    x, other = tn.Value(tn.randn(4, 3).astype("float32")), tn.Value(np.float32(2))
    model(x).exp().sum().backward()
    tensors = [x, other, *model.parameters(), *model.buffers()]
    before = [(t.numpy(), t.grad, t.requires_grad) for t in tensors]

    def f(model, x):
        tn.seed(5)
        (other * other).backward()
        result = model(x) * other * tn.rand(())
        if fails:
            raise RuntimeError("from the function")
        return result

    tn.seed(1)
    if fails:
        with pytest.raises(RuntimeError, match="from the function"):
            tn.gradcheck(f, model, x)
    else:
        tn.gradcheck(f, model, x)
    draw = tn.rand(()).item()
    tn.seed(1)
    assert draw == tn.rand(()).item()
    for tensor, (value, grad, requires_grad) in zip(tensors, before, strict=True):
        assert_array_equal(tensor.numpy(), value, strict=True)
        assert tensor.grad is grad and tensor.requires_grad == requires_grad


def test_a_numpy_function_with_a_hand_written_gradient():
    assert tn.gradcheck(rosen, X, gradient=rosen_der)
    assert tn.gradcheck(rosen, np.ones(3), gradient=rosen_der)  # at the minimum
    assert tn.gradcheck(rosen_der, X, gradient=rosen_hess)
    assert tn.gradcheck(np.sin, X, gradient=np.cos)
    assert tn.gradcheck(lambda x: (rosen(x), rosen_der(x)), X, gradient=True)
    report = failure("wrong", rosen, X, gradient=lambda x: rosen_der(x) * [1, 1.00001, 1])
    assert report.worst.worst.index == (1,) and report.op is None
    assert_allclose(report.worst.worst.ratio, 1.00001, rtol=1e-9)
    failure("wrong", np.cumsum, X, gradient=np.ones_like)


def test_hand_written_gradients_are_laid_out_as_the_inputs_are():
    def f(params, k, x):
        x *= k  # overwriting an argument does no harm
        return params["w"] @ x + params["b"]

    def gradient(params, k, x):
        return {"b": 1.0, "w": k * x}, k * params["w"]

    inputs = {"w": X + 1, "b": 0.5}, 2, X
    assert names(tn.gradcheck(f, *inputs, gradient=gradient)) == ["params['w']", "params['b']", "x"]
    assert tn.gradcheck(lambda k, x: k * x, 2, 1.5, gradient=lambda k, x: (None, k))
    assert tn.gradcheck(lambda x, y: x * x, 1.0, 2.0, gradient=lambda x, y: (2 * x, 0))
    assert_array_equal(X, [0.3, -1.1, 2.0])


def test_with_no_graph_to_fall_back_on_a_hidden_derivative_is_inconclusive():
    report = failure("inconclusive", lambda x: np.sin(x) + 1e20, X, gradient=np.cos)
    assert "hides the derivative by x[" in str(report)


def test_a_numpy_function_that_works_in_float32():
    def f(x):
        return np.sin(x.astype(np.float32))

    failure("wrong", f, X, gradient=lambda x: -np.cos(x))
    assert tn.gradcheck(f, X, gradient=np.cos)


def test_the_report_in_a_notebook_and_across_processes():
    with pytest.raises(AssertionError) as caught:
        tn.gradcheck(lambda x: x.detach(), tn.Value(X, name="<b>"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value.report) and error.report.verdict == "wrong"
    page = error.report._repr_html_()
    assert "<b>" not in page and page.count("&lt;b&gt;") == 2 and page.count("<tr>") == 2


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((X, tn.sin), {}, "a function and then its inputs"),
        ((tn.sin,), {}, "nothing to differentiate"),
        ((tn.sin, []), {}, "nothing to differentiate"),
        ((lambda x: None, X), {}, "returned None"),
        ((lambda x: x[:0], X), {}, "result is empty"),
        ((tn.sin, X), {"order": 0}, "order must be"),
        ((tn.sin, X), {"order": 1.5}, "order must be"),
        ((tn.sin, X), {"loss": F.mse_loss}, "with a loss function"),
        ((tn.sin, X, X), {"loss": "mse"}, "with a loss function"),
        ((np.sin, X), {"gradient": X}, "gradient must be a function"),
        ((np.sin, X), {"gradient": np.cos, "order": 2}, "first derivative"),
        ((nn.Layer(3, 1), X), {"gradient": np.cos}, "no model"),
        ((np.sum, X), {"gradient": np.sum}, r"has shape \(\), but .* need \(3,\)"),
        ((np.dot, X, X), {"gradient": lambda a, b: b}, "one gradient for each"),
        ((lambda x: (x, x), X), {"gradient": np.cos}, "pass gradient=True"),
        ((rosen, X), {"gradient": True}, "returns? .*value, gradient"),
        ((F.leaky_relu, X, 0.1), {}, "to hold one fixed, close over it"),
        ((lambda x: np.asarray(x), X), {}, "pass its gradient as gradient="),
    ],
)
def test_what_is_refused(args, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tn.gradcheck(*args, **options)


def test_the_fields_of_a_dataclass_are_differentiated():
    Line = dataclasses.make_dataclass("Line", ["w", "b"], frozen=True)
    line = Line(X, 2.0)
    assert names(tn.gradcheck(lambda p, x: p.w * x + p.b, line, X)) == ["p.w", "p.b", "x"]
    with pytest.raises(tn.GradientError, match="wrong"):
        tn.gradcheck(lambda p, x: p.w.detach() * x + p.b, line, X)
    assert tn.gradcheck(lambda p: p.w @ X + p.b, line, gradient=lambda p: Line(X, 1.0))
    with pytest.raises(tn.GradientError, match=r"by p\.b"):
        tn.gradcheck(lambda p: p.w @ X + p.b, line, gradient=lambda p: Line(X, 2.0))
