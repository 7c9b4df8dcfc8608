"""The steps of a replay: their order, their formulas and their numbers."""

import contextlib
import re

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.records import RECORDS
from tests.viz.reading import checked_sides, neuron, steps_in, worked_cost, worked_net
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd.interpreter import Interpreter
from tinygrad_nn.autograd.op import OPS
from tinygrad_nn.nn import functional as F
from tinygrad_nn.viz import formulas, page
from tinygrad_nn.viz.collect import collect
from tinygrad_nn.viz.graph_dot import graph_dot
from tinygrad_nn.viz.replay import BackwardPass, GraphReplay


def steps_of(*roots, depth=None, last=None):
    """With no layout, which is the slow part."""
    steps = GraphReplay(collect([(None, root) for root in roots], depth, last)).steps
    return steps_in(page.page("", [""], steps))


def backward_lines(*roots, **options):
    steps = steps_of(*roots, **options)
    return [line for step in steps if step["phase"] == "backward" for line in step["lines"]]


def test_a_neuron_step_by_step():
    steps = steps_in(tn.draw(neuron()).html)
    assert [step["phase"] for step in steps] == ["start", *["forward"] * 3, *["backward"] * 6]
    assert [line for step in steps[1:] for line in step["lines"]] == [
        "v1 = (-3) × 2 = -6",
        "v2 = (-6) + 6.5 = 0.5",
        "out = tanh(0.5) = 0.4621",
        "(∂out)/(∂out) = out.grad = 1",
        "v2.grad += out.grad × (∂out)/(∂v2) = out.grad × (1 - out^2) = 1 × (1 - 0.4621^2) "
        "= 1 × 0.7864 = 0.7864",
        "v1.grad += v2.grad × (∂v2)/(∂v1) = v2.grad × 1 = 0.7864 × 1 = 0.7864",
        "b.grad += v2.grad × (∂v2)/(∂b) = v2.grad × 1 = 0.7864 × 1 = 0.7864",
        "w.grad += v1.grad × (∂v1)/(∂w) = v1.grad × x = 0.7864 × 2 = 1.573",
        "x.grad += v1.grad × (∂v1)/(∂x) = v1.grad × w = 0.7864 × (-3) = -2.359",
    ]
    assert "+= adds a share" in steps[-1]["notes"][0] and "∂out/∂x" in steps[-1]["notes"][0]


def test_each_share_names_its_use_and_adds_up_whatever_was_stored_before():
    h = Value(9.0, "h")
    (100 * h).backward()
    first, second = steps_of(h * h)[-2:]
    assert first["lead"] == "The share for use 1 of 2 of h, as the left operand."
    assert second["lead"] == "The share for use 2 of 2 of h, as the right operand."
    assert first["lines"] == [
        "h.grad += out.grad × (∂out)/(∂h_use 1) = out.grad × h = 1 × 9 = 9",
        "h.grad = 0 + 9 = 9 so far",
    ]
    assert second["lines"][1] == "(∂out)/(∂h) = h.grad = 9 + 9 = 18"
    assert first["near"] != second["near"]  # each lights its own edge
    assert h.grad.item() == 100


def test_a_slope_for_one_use_is_never_written_as_the_whole_derivative():
    h = Value(2.0, "h")
    lines = [line for line in backward_lines(h * h.exp()) if "(∂out)/(∂h)" in line]
    assert lines == [f"(∂out)/(∂h) = h.grad = 7.389 + 14.78 = {3 * np.exp(2):.4g}"]


def test_several_roots_are_differentiated_as_their_sum():
    x = Value([1.0, 2.0], "x")
    steps = steps_of(2 * x, 5 * x)
    assert steps[3]["lead"] == "Σ is the sum of all the elements of out1, out2."
    assert steps[-1]["lines"][-1] == "(∂Σ)/(∂x) = x.grad = [5; 5] + [2; 2] = [7; 7]"


def test_parameters_have_their_full_names_and_vectors_are_columns():
    model = worked_net()
    steps = steps_of(worked_cost(model))
    assert steps[-2]["title"] == "v1 = linear(x, layers.0.weight, layers.0.bias)"
    assert steps[-2]["lines"] == [
        "layers.0.weight.grad += v1.grad · x^T = [-0.009088; 0.03416] · [1 2] "
        "= [-0.009088 -0.01818; 0.03416 0.06831]"
    ]
    for step in steps:
        assert ("⊙" in "".join(step["lines"])) == ("⊙ multiplies" in "".join(step.get("notes", [])))
    assert checked_sides(steps) >= 8


def test_a_vector_that_is_added_to_each_row_lies_flat():
    steps = steps_of(Value([[1, 2], [3, 4]]) + Value([10, 20]))
    assert steps[1]["lines"] == ["out = [1 2; 3 4] + [10 20] = [11 22; 13 24]"]


def test_an_unselected_nan_is_explained():
    x = Value(0.5, "x")
    with np.errstate(invalid="ignore"):
        lines = backward_lines(tn.where(x < 2, 3 * x, (x - 2).sqrt()))
    assert any(line.endswith("NaN for the elements that the result uses = 0") for line in lines)
    assert lines[-1].endswith("= 3")


def test_folded_and_cut_graphs_give_the_whole_gradient():
    model = worked_net()
    assert backward_lines(worked_cost(model))[-1].endswith("= [-0.009088; 0.03416]")
    assert (
        backward_lines(worked_cost(model), depth=1)[-1]
        == "(∂out)/(∂v1) = v1.grad = [-0.03718; 0.1823]"
    )
    x = Value(2.0, "x")
    assert backward_lines((5 * x) * x, last=1)[-1] == "(∂out)/(∂x) = x.grad = 20"


@pytest.mark.parametrize("shape", [(), (2,)])
def test_complex_shares_are_true_and_add_up_to_the_gradient(shape):
    z, r = Value(np.full(shape, 1 + 2j), "z"), Value(np.full(shape, 0.7), "r")
    w = (z * z + z.conj() * r).exp() / z
    if shape:
        w = Value([[1j, 2], [3 - 1j, 0.5]], "m") @ tn.fft.fft(w + r)
    out = abs(w).sum() + w.imag.sum()
    drawing, steps = collect([(None, out)], None, None), steps_of(out)
    assert checked_sides(steps) >= 15
    assert "∂out/∂Re z + i ∂out/∂Im z" in steps[-1]["notes"][0]
    out.backward()
    totals = {item.name: total for item, total in BackwardPass(drawing).totals.items()}
    for leaf in (z, r):
        np.testing.assert_allclose(totals[leaf.name], leaf.grad.data, 1e-12)


def test_a_complex_result_is_differentiated_by_its_real_part():
    steps = steps_of(Value(1 + 2j, "z") * 3j)
    assert steps[2]["lead"] == "Σ is the sum of the real parts of out."
    assert steps[3]["lines"][0].endswith("conj(0+3j) = 0-3j")


def test_a_rule_that_uses_tensors():
    twice = tn.primitive(lambda a: 2 * a, lambda g, out, a: (Tensor(2.0) * g).data)
    assert backward_lines(twice(Value(1.0)))[-1].endswith("= 1 × 2 = 2")


def test_cross_entropy_shows_its_rule():
    lines = backward_lines(F.cross_entropy(Value([[0.0, 0.0]], "z"), [1]))
    assert "(softmax(z) - one_hot(y))" in lines[-1]
    assert lines[-1].endswith("= [0.5 -0.5]")


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(tn.matmul, pair) for pair in [((2, 3), (3, 4)), ((3,), (3, 4)), ((2, 3), (3,)), ((3,), (3,))]]
    + [(F.linear, pair) for pair in [((2, 3), (4, 3)), ((3,), (4, 3))]],
)
def test_the_products_that_are_written_out_hold(function, shapes):
    rng = np.random.default_rng(0)
    product = function(*(Value(rng.integers(1, 9, shape)) for shape in shapes))
    assert checked_sides(steps_of((product * product).sum())) >= 8


@pytest.mark.parametrize("shape", [(), (2,), (2, 2)])
def test_the_arithmetic_that_is_written_out_holds(shape):
    a, b = Value(np.full(shape, -0.7), "a"), Value(np.full(shape, 1.9), "b")
    out = ((a / b - b**a) * (-a).sqrt() + (a**2).log().sigmoid()).tanh() * b.cos()
    assert checked_sides(steps_of(out)) >= 30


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
        steps = GraphReplay(diagram).steps
        dot = graph_dot(diagram, BackwardPass(diagram).totals, "LR")
        steps_in(page.page("", [""], steps))  # which reads the MathML as XML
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
