"""The steps of a replay: their order, their formulas and their numbers."""

import contextlib
import re

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.records import RECORDS
from tests.viz.reading import neuron, steps_in, worked_cost, worked_net
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd.interpreter import Interpreter
from tinygrad_nn.autograd.op import OPS
from tinygrad_nn.nn import functional as F
from tinygrad_nn.viz import formulas, page
from tinygrad_nn.viz.collect import collect
from tinygrad_nn.viz.replay import replay


def steps_of(*roots, depth=None, last=None):
    """With no layout, which is the slow part."""
    steps = replay(collect([(None, root) for root in roots], depth, last), "LR")[1]
    return steps_in(page.page("", "", steps))


def backward_lines(*roots, **options):
    steps = steps_of(*roots, **options)
    return [line for step in steps if step["phase"] == "backward" for line in step["lines"]]


def test_a_neuron_step_by_step():
    steps = steps_in(tn.draw(neuron()).html)
    assert [step["phase"] for step in steps] == ["start", *["forward"] * 3, *["backward"] * 4]
    assert [line for step in steps[1:] for line in step["lines"]] == [
        "v1 = (-3) × 2 = -6",
        "v2 = (-6) + 6.5 = 0.5",
        "out = tanh(0.5) = 0.4621",
        "∂out/∂out = 1",
        "∂out/∂v2 += ∂out/∂out × ∂out/∂v2 = ∂out/∂out × (1 − out²) = 1 × (1 − 0.4621²) "
        "= 1 × 0.7864 = 0.7864",
        "∂out/∂v1 += ∂out/∂v2 × ∂v2/∂v1 = ∂out/∂v2 × 1 = 0.7864 × 1 = 0.7864",
        "∂out/∂b += ∂out/∂v2 × ∂v2/∂b = ∂out/∂v2 × 1 = 0.7864 × 1 = 0.7864",
        "∂out/∂w += ∂out/∂v1 × ∂v1/∂w = ∂out/∂v1 × x = 0.7864 × 2 = 1.573",
        "∂out/∂x += ∂out/∂v1 × ∂v1/∂x = ∂out/∂v1 × w = 0.7864 × (-3) = -2.359",
    ]


def test_shares_add_up_whatever_was_stored_before():
    x = Value(3.0, "x")
    (100 * x).backward()
    assert backward_lines(x * x)[-1] == "so ∂out/∂x = 3 + 3 = 6"
    assert x.grad.item() == 100


def test_several_roots_are_differentiated_as_their_sum():
    x = Value([1.0, 2.0], "x")
    lines = backward_lines(2 * x, 5 * x)
    assert lines[0] == "Σ is the sum of all the elements of out1, out2"
    assert lines[-1] == "so ∂Σ/∂x = [5 5] + [2 2] = [7 7]"


def test_an_unselected_nan_is_explained():
    x = Value(0.5, "x")
    with np.errstate(invalid="ignore"):
        lines = backward_lines(tn.where(x < 2, 3 * x, (x - 2).sqrt()))
    assert any(line.endswith("NaN for the elements that the result uses = 0") for line in lines)
    assert lines[-1].endswith("= 3")


def test_folded_and_cut_graphs_give_the_whole_gradient():
    model = worked_net()
    assert backward_lines(worked_cost(model))[-1].endswith("= [-0.009088 0.03416]")
    assert backward_lines(worked_cost(model), depth=1)[-1] == "∂out/∂v1 = [-0.03718 0.1823]"
    x = Value(2.0, "x")
    assert backward_lines((5 * x) * x, last=1)[-1] == "∂out/∂x = 20"


def test_a_rule_that_uses_tensors():
    twice = tn.primitive(lambda a: 2 * a, lambda g, out, a: (Tensor(2.0) * g).data)
    assert backward_lines(twice(Value(1.0)))[-1].endswith("= 1 × 2 = 2")


def test_cross_entropy_shows_its_rule():
    lines = backward_lines(F.cross_entropy(Value([[0.0, 0.0]], "z"), [1]))
    assert "(softmax(z) − one_hot(y))" in lines[-1]
    assert lines[-1].endswith("= [0.5 -0.5]")


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(tn.matmul, pair) for pair in [((2, 3), (3, 4)), ((3,), (3, 4)), ((2, 3), (3,))]]
    + [(F.linear, pair) for pair in [((2, 3), (4, 3)), ((3,), (4, 3))]],
)
def test_the_products_that_are_written_out_hold(function, shapes):
    rng = np.random.default_rng(0)
    product = function(*(Value(rng.integers(1, 9, shape)) for shape in shapes))
    for terms in steps_of((product * product).sum())[-1]["equations"]:
        left, sign, right, _, result = terms[-5:]
        a, b, expected = (np.loadtxt(rows, ndmin=2) for rows in (left, right, result))
        b = b if a.shape[1] == len(b) else b.T  # a vector is written as a row
        found = np.outer(a, b) if sign == "⊗" else a @ b
        np.testing.assert_allclose(found.reshape(expected.shape), expected, rtol=1e-3)


@pytest.mark.parametrize("name", formulas.SLOPES)
@pytest.mark.parametrize("first", [0.7, -1.3])
def test_written_slopes_are_the_engines(name, first):
    op, forms = OPS[name], formulas.SLOPES[name]
    first = abs(first) if name in ("sqrt", "log", "power") else first
    inputs = [np.float64(v) for v in (first, 1.9)[: len(forms)]] + [0.25] * (
        name == "squared_error"
    )
    out = op.forward(*inputs)
    for form, rule in zip(forms, op.rules, strict=True):
        written = formulas.filled(form, [str(v) for v in inputs], str(out))
        code = written.replace("×", "*").replace("−", "-").replace("²", "**2")
        value = eval(code, {**vars(np), "sigmoid": OPS["sigmoid"]})
        assert value == pytest.approx(rule(np.float64(1), out, *inputs), rel=1e-12)


def test_every_op_is_drawn_and_replayed():
    assert set(formulas.SHARES) <= set(OPS)
    for record in RECORDS:
        inputs = [Tensor(a, requires_grad=a.dtype.kind == "f") for a in record.draw()]
        result = record.function(*inputs)
        diagram = collect([(None, result)], None, None)
        dot, steps = replay(diagram, "LR")
        assert not re.search(r"0x[0-9a-f]{6}", dot.source), record.name
        cells = set(re.findall(r'id="((?:value|grad)_item\d+)"', dot.source))
        revealed = [name for step in steps for name in step.reveals]
        assert len(set(revealed)) == len(revealed) and set(revealed) <= cells, record.name
        assert {name for name in cells if "grad" in name} <= set(revealed), record.name
        if result.requires_grad:
            # The marks of eigh and svd show uses, which only a watched pass works out in full.
            with Interpreter().running() if "noted(" in dot.source else contextlib.nullcontext():
                result.backward(np.ones(result.shape))
            assert tn.draw(result).dot.source == dot.source, record.name
