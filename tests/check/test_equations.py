"""BP1-BP4, each on its own, against the engine's gradients and against finite differences."""

import ast
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tests.check.planting import failure, planted
from tinygrad_nn import nn
from tinygrad_nn.autograd import ops
from tinygrad_nn.check.backprop import equations, formulas
from tinygrad_nn.nn import functional as F

ELEMENTWISE = [name for name in F.ACTIVATIONS if name != "softmax"]
TRAINABLE = [name for name in ELEMENTWISE if name != "step"]


class Case(NamedTuple):
    model: nn.MLP
    x: np.ndarray
    y: np.ndarray
    cost: str

    def loss(self, a):
        """The cost as a textbook writes it: from a, with nothing ops."""
        if self.cost == "quadratic":
            return F.quadratic_cost(a, self.y)
        if self.cost == "cross_entropy":
            return -(self.y * a.log()).sum() / len(a)
        return -(self.y * a.log() + (1 - self.y) * (1 - a).log()).sum() / len(a)

    def engine(self):
        """Every z and a, from a⁰ = x, after a backward pass."""
        zs, activations = [], [tn.Tensor(self.x)]
        for layer in self.model.layers:
            zs.append(F.linear(activations[-1], layer.weight, layer.bias))
            activations.append(F.ACTIVATIONS[layer.activation](zs[-1]))
        self.model.zero_grad()
        self.loss(activations[-1]).backward()
        return zs, activations

    def slope(self, k, z):
        return formulas.ACTIVATIONS[self.model.layers[k].activation].slope(z.data)


@st.composite
def cases(draw, least_depth=1):
    depth, width = draw(st.integers(least_depth, 5)), st.integers(1, 6)
    cost = draw(st.sampled_from(list(formulas.COSTS)))
    widths = draw(
        width.map(lambda n: [n] * (depth + 1))
        | st.lists(width, min_size=depth + 1, max_size=depth + 1)
    )
    if cost == "cross_entropy":
        widths[-1] = max(widths[-1], 2)
    names = draw(st.lists(st.sampled_from(TRAINABLE), min_size=depth, max_size=depth))
    names[-1] = formulas.COSTS[cost].absorbs or names[-1]
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    model, scale = nn.MLP(widths[0], widths[1:], names), draw(st.floats(0.2, 1.2))
    for layer in model.layers:
        layer.weight = rng.normal(0, scale * layer.nin**-0.5, layer.weight.shape)
        layer.bias = rng.normal(0, 0.5, layer.nout)
    x = rng.normal(size=(draw(st.integers(1, 7)), widths[0]))
    y = rng.random((len(x), widths[-1]))
    if cost == "cross_entropy":
        y = np.eye(widths[-1])[y.argmax(1)] if draw(st.booleans()) else y / y.sum(1)[:, None]
    return Case(model, x, y, cost)


def assert_same(engine, expected):
    assert engine.shape == expected.shape
    assert abs(engine.data - expected).max() <= 1e-10 * abs(expected).max()


def by_hand(case):
    return tn.backprop.by_hand(*case).layers


@settings(max_examples=100)
@given(cases())
def test_bp1_the_error_of_the_output_layer(case):
    zs, activations = case.engine()
    a, n = activations[-1].data, len(case.x)
    slope = case.slope(-1, zs[-1]) if case.cost == "quadratic" else 1  # else φ' has cancelled
    assert_same(zs[-1].grad, (a - case.y) * slope / n)
    assert_same(zs[-1].grad, by_hand(case)[-1].delta)


@settings(max_examples=100)
@given(cases(least_depth=2))
def test_bp2_the_error_in_terms_of_the_next_layers(case):
    zs, _ = case.engine()
    for k, hand in enumerate(by_hand(case)[:-1]):
        weight = case.model.layers[k + 1].weight.data
        carried = np.array([weight.T @ delta for delta in zs[k + 1].grad.data])
        assert_same(zs[k].grad, carried * case.slope(k, zs[k]))
        assert_same(zs[k].grad, hand.delta)


@settings(max_examples=100)
@given(cases())
def test_bp3_the_gradient_of_a_bias(case):
    zs, _ = case.engine()
    for layer, z, hand in zip(case.model.layers, zs, by_hand(case), strict=True):
        assert_same(layer.bias.grad, sum(z.grad.data))
        assert_same(layer.bias.grad, hand.grad_bias)


@settings(max_examples=100)
@given(cases())
def test_bp4_the_gradient_of_a_weight(case):
    zs, inputs = case.engine()
    for layer, z, a, hand in zip(case.model.layers, zs, inputs, by_hand(case), strict=False):
        assert_same(layer.weight.grad, sum(map(np.outer, z.grad.data, a.data)))
        assert_same(layer.weight.grad, hand.grad_weight)


@given(cases())
def test_all_four_agree_with_plain_central_differences(case):
    """These differences share nothing with gradcheck. δ is the slope by an offset added to z."""
    offsets = [np.zeros((len(case.x), layer.nout)) for layer in case.model.layers]
    arrays = [(layer.weight.numpy(), layer.bias.numpy()) for layer in case.model.layers]

    def cost():
        a = tn.Tensor(case.x)
        for layer, (weight, bias), offset in zip(case.model.layers, arrays, offsets, strict=True):
            a = F.ACTIVATIONS[layer.activation](a @ weight.T + bias + offset)
        return case.loss(a).item()

    for (weight, bias), offset, hand in zip(arrays, offsets, by_hand(case), strict=True):
        for array, claim in zip((offset, weight, bias), hand[2:], strict=True):
            for index in np.ndindex(array.shape):
                value = array[index]
                array[index] = value + 1e-6
                above = cost()
                array[index] = value - 1e-6
                slope, array[index] = (above - cost()) / 2e-6, value
                assert_allclose(claim[index], slope, rtol=1e-6, atol=1e-8)


@given(cases())
def test_verify_and_gradcheck_pass_any_net(case):
    assert {row.outcome for row in tn.backprop.verify(*case).rows} == {"right"}
    assert tn.gradcheck(lambda model: case.loss(model(case.x)), case.model).verdict == "right"


FAULTS = {
    "BP1 doubled": (ops.squared_error, 0, lambda share, *_: 2 * share, "BP1", 3),
    "φ' left out": (ops.tanh, 0, lambda share, g, *_: g, "BP2", 1),
    "φ' off by 0.1%": (ops.sigmoid, 0, lambda share, *_: 1.001 * share, "BP2", 2),
    "no transpose": (ops.linear, 0, lambda share, g, out, x, w, b: g @ w.T, "BP2", 2),
    "BP3 flipped": (ops.linear, 2, lambda share, *_: -share, "BP3", 3),
    "BP4 transposed": (ops.linear, 1, lambda share, *_: share.T, "BP4", 3),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_rule_fails_both_checks(fault):
    op, position, spoil, equation, layer = FAULTS[fault]
    model = nn.MLP(3, [3, 3, 3], ["tanh", "sigmoid", "identity"])
    x, y = tn.randn(4, 3), tn.rand(4, 3)
    with planted(op, position, spoil):
        with pytest.raises(tn.GradientError, match=f"{equation} fails in layer {layer}") as caught:
            tn.backprop.verify(model, x, y)
        report = failure("wrong", model, x, y, loss=F.quadratic_cost)
    assert (report.op, report.faults[0].position) == (op.name, position)
    found = caught.value.report
    assert (found.verdict, found.fault.equation, found.fault.layer) == ("wrong", equation, layer)
    assert_allclose(found.fault.numeric.numeric, found.fault.by_hand, rtol=1e-6)
    assert tn.backprop.verify(model, x, y)


@pytest.mark.parametrize("module", [equations, formulas])
def test_the_hand_derivation_imports_nothing_from_the_engine(module):
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text(encoding="utf-8"))))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {a.name for node in nodes if isinstance(node, ast.Import) for a in node.names}
    standard = {"__future__", "collections.abc", "math", "typing"}
    assert imported - standard <= {"formulas", "numpy", "numpy.typing"}


@pytest.mark.parametrize("check", [tn.backprop.by_hand, tn.backprop.verify])
def test_complex_numbers_are_refused(check):
    with pytest.raises(TypeError, match="real numbers"):
        check(nn.MLP(2, [2]), [1 + 1j, 2], [1, 0])
