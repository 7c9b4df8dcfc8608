"""What the picture of a computation graph shows."""

import gc
import pickle

import numpy as np
import pytest
from hypothesis import given, settings

import tinygrad_nn as tn
from tests.autograd.programs import programs
from tests.viz.reading import SVG, Picture, neuron, texts, unrolled, worked_cost, worked_net
from tinygrad_nn import Tensor, Value, nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.viz import colors


def drawn(*subjects, **options):
    return Picture(tn.draw(*subjects, **options))


def test_names_ops_values_and_gradients():
    out = neuron()
    out.backward()
    picture = drawn(out)
    assert sorted(picture.titles) == ["b", "out = tanh(v2)", "v1 = w × x", "v2 = v1 + b", "w", "x"]
    assert len(picture.edges) == 5
    slope = 1 - np.tanh(0.5) ** 2
    for name, value, grad in [("w", -3, 2 * slope), ("v1", -6, slope), ("out", np.tanh(0.5), 1)]:
        assert picture.field(name, "value") == [f"{value:.4g}"]
        assert picture.field(name, "grad") == [f"{grad:.4g}"]


def test_drawing_computes_no_gradient_and_keeps_what_it_saw():
    x = Value(3.0, "x")
    y = x * x
    drawing = tn.draw(y)
    assert "∂out/∂x" in drawing.html
    assert x.grad is None and y.grad is None
    y.backward()
    assert Picture(drawing).field("x", "grad") == ["not computed"]


def test_a_square_has_two_edges():
    x = Value(3.0, "x")
    picture = drawn(x * x)
    assert len({edge.find(f"{SVG}path").get("d") for edge in picture.edges.values()}) == 2


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda a, b: b - a, "b − a"),
        (lambda a, b: 1 / a, "1 / a"),
        (lambda a, b: (-2) ** b, "(-2) ** b"),
        (lambda a, b: a * 1e-9, "a × 1e-9"),
        (lambda a, b: b @ a, "b @ a"),
        (lambda a, b: a[1:, ::2], "a[1:, ::2]"),
        (lambda a, b: a.sum(1, keepdims=True), "sum(a, axis=1, keepdims=True)"),
        (lambda a, b: tn.concatenate([b, a]), "concatenate(b, a, axis=0)"),
        (lambda a, b: F.max_pool2d(a[None, None], 2), "max_pool(v1, kernel=2×2, stride=2×2)"),
        (lambda a, b: tn.primitive(np.add, np.add, np.add, name="divide")(b, a), "divide(b, a)"),
    ],
)
def test_formulas_keep_the_order_of_operands(function, formula):
    a, b = Value(np.ones((2, 2)), "a"), Value(np.ones((2, 2)), "b")
    assert f"out = {formula}" in tn.draw(function(a, b)).dot.source.replace("&#93;", "]")


def test_a_name_that_is_a_formula_gets_brackets():
    assert "out = (a+b) × c" in drawn(Value(1.0, "a+b") * Value(2.0, "c")).titles


def test_every_tensor_has_a_name_of_its_own():
    picture = drawn(Value(1.0, "v1") * Value(2.0, "a") + Value(3.0, "a"))
    assert sorted(picture.titles) == ["a", "a#2", "out = v2 + a#2", "v1", "v2 = v1 × a"]


def test_small_arrays_in_full_and_large_ones_summarised():
    small = Value([[1.5, -20], [-0.25, 3]], "small")
    large = Tensor(np.arange(1000), True, "float32", "large")
    picture = drawn(small.sum() + large.sum())
    assert picture.field("small", "shape") == ["(2, 2)"]
    assert picture.field("small", "value") == ["[[ 1.5  -20]", " [-0.25   3]]"]
    assert picture.field("large", "shape") == ["(1000,) float32"]
    assert picture.field("large", "value") == ["0 to 999", "mean 500, std 289"]


def test_roles_look_different():
    layer = nn.Layer(2, 2)
    picture = drawn((layer([1.0, 2.0]) * np.array([3.0, 4.0])).sum())
    outlines = [picture.box(name)[0] for name in ("x", "weight", "c", "v1", "out")]
    assert len({outline.get("fill") for outline in outlines}) == 5
    # Without colour, too; an input differs from an op by having no formula.
    shapes = {(o.tag, o.get("stroke-dasharray"), o.get("stroke-width")) for o in outlines[1:]}
    assert len(shapes) == 4
    assert {"input ", "parameter ", "constant ", "op ", "result "} <= set(picture.texts)


def test_missing_zero_and_nan_gradients_look_different():
    zero, nan, fine, later = (Value(v, n) for v, n in [(1, "z"), (-1, "n"), (1, "f"), (1, "l")])
    with np.errstate(invalid="ignore"):
        y = 0 * zero + nan.sqrt() + 1e-30 * fine
    y.backward()
    picture = drawn(y * later)
    shown = {name: picture.field(name, "grad") for name in "znfl"}
    assert shown == {"z": ["0"], "n": ["NaN"], "f": ["1e-30"], "l": ["not computed"]}
    fills = {name: {part.get("fill") for part in picture.box(name).iter()} for name in shown}
    assert [name for name in shown if colors.ALARM in fills[name]] == ["n"]
    assert [name for name in shown if colors.ZERO in fills[name]] == ["z"]


def test_one_nan_among_many_is_reported():
    values = np.ones(10_000)
    values[[7, 8]] = np.nan, np.inf
    lines = drawn(Value(values, "a")).field("a", "value")
    assert lines == ["1 of 10,000 NaN", "1 of 10,000 infinite", "the rest 1"]


def test_several_roots_share_their_history():
    x = Value(2.0, "x")
    h = 3 * x
    picture = drawn({"double": 2 * h}, [h + 1])
    assert sorted(picture.titles) == ["double = 2 × v1", "out = v1 + 1", "v1 = 3 × x", "x"]


def test_the_graph_of_a_derivative():
    picture = drawn({"slope": tn.grad(tn.sin)(Value(0.5, "x"))})
    assert picture.titles.count("x") == 1
    assert any(title.endswith("= cos(x)") for title in picture.titles)
    assert picture.field("slope", "value") == [f"{np.cos(0.5):.4g}"]


def test_a_parameter_shows_the_value_that_the_graph_saw():
    w = Value(2.0, "w")
    y = 3 * w
    w.data = 100.0
    assert drawn(y).field("w", "value") == ["2"]


def test_a_constant_says_why_it_has_no_graph():
    assert "No graph: only ops on tensors that require" in " ".join(drawn(Tensor(2.0) * 3).texts)


def compiled_result():
    w = Value(2.0)
    step = tn.jit(lambda x: (w.zero_grad(), w * x)[1])
    return [step(Tensor(3.0)) for _ in range(2)][-1]


@pytest.mark.parametrize(
    "make", [compiled_result, lambda: pickle.loads(pickle.dumps(Value(2.0) * 3))]
)
def test_a_result_that_lost_its_graph_shows_its_value_and_says_so(make):
    drawing = tn.draw(make())
    picture = Picture(drawing)
    assert picture.titles == ["out"]
    assert picture.field("out", "value") == ["6"]
    note = " ".join(texts(picture.box("out"))[1:-2])
    assert note.startswith("No graph: ") and note.endswith("compute it again in eager code.")
    assert "grad" not in picture.texts
    assert '"backward"' not in drawing.html
    assert "∂out/∂w" in tn.draw(make() * Value(1.0, "w")).html


def frames(picture):
    return [texts(frame)[0] for frame in picture.frames.values()]


def test_parameters_are_named_and_ops_grouped_by_module():
    model = worked_net()
    picture = drawn(worked_cost(model))
    assert {name for name, _ in model.named_parameters()} | {"x", "y"} <= set(picture.titles)
    assert frames(picture) == ["MLP", "layers.0: Layer", "layers.1: Layer"]
    assert all(parameter.name is None for parameter in model.parameters())


@pytest.mark.parametrize(
    ("depth", "boxes", "note"),
    [
        (0, ["MLP"], "4 ops, 12 parameters"),
        (1, ["layers.0: Layer", "layers.1: Layer"], "2 ops, 6 parameters"),
    ],
)
def test_depth_folds_modules(depth, boxes, note):
    model = worked_net()
    picture = drawn(worked_cost(model), depth=depth)
    assert sorted(t for t in picture.titles if not t.startswith("out")) == [*boxes, "x", "y"]
    assert texts(picture.box(boxes[0]))[1] == note


def test_a_model_that_was_freed_is_still_grouped():
    cost = worked_cost(worked_net())
    gc.collect()
    picture = drawn(cost)
    assert frames(picture) == ["MLP", "Layer", "Layer"]
    assert {"weight1", "bias2"} <= set(picture.titles)


def test_two_models_keep_their_names_apart():
    first, second = nn.Layer(2, 2), nn.Layer(2, 2)
    assert {"Layer.weight", "Layer#2.weight"} <= set(drawn(second(first([1, 2]))).titles)


def test_later_calls_refer_back_to_shared_parameters():
    cell = nn.RNNCell(2, 2)
    picture = drawn(unrolled(cell, 3))
    assert frames(picture) == [f"RNNCell, call {turn}" for turn in (1, 2, 3)]
    assert picture.titles.count("weight_hh") == 1
    assert picture.titles.count("↪ weight_hh") == 2


@pytest.mark.parametrize("mode", ["zeros", "reflect"])
def test_a_padded_input_is_not_called_x(mode):
    model, x = nn.Conv2d(1, 1, 3, padding=1, padding_mode=mode), np.ones((1, 1, 3, 3))
    picture = drawn(model, x)
    assert picture.field("x", "shape")[0] == "(1, 1, 3, 3)"
    assert mode != "zeros" or "v1 = pad(x)" in picture.titles
    picture = drawn(model(x))  # the padding has left no node
    assert "x" not in picture.titles and picture.field("x_padded", "shape")[0] == "(1, 1, 5, 5)"


class Heads(nn.Module):
    def __init__(self, second):
        self.a, self.b, self.second = nn.Linear(2, 1), nn.Linear(2, 1), second

    def forward(self, x):
        return self.a(x), self.second(self.b, x)


@pytest.mark.parametrize("form", [list, np.array, Tensor])
@pytest.mark.parametrize("x", [[1.0, 2.0], [1.0, 1.0]])
def test_both_heads_read_x(form, x):
    model = Heads(lambda layer, x: layer(x))
    for drawing in (tn.draw(model, form(x)), tn.draw(model(form(x)))):
        assert drawing.dot.source.count("linear(x, weight, bias)") == 2
        assert "constant" not in drawing.dot.source


def test_a_constant_that_equals_x_by_chance_stays_a_constant():
    model = Heads(lambda layer, x: layer(x) * layer.weight[0] + np.zeros(2))
    assert " + c<" in tn.draw(model(np.zeros(2))).dot.source


def test_drawing_from_the_data_changes_nothing_that_a_model_computes():
    model = Heads(lambda layer, x: tn.grad(lambda x: layer(x).tanh().sum())(x * (x > 1)))
    x = np.array([1.0, 2.0])
    picture = drawn(model, x)
    np.testing.assert_allclose(picture.numbers("out2", "value"), model(x)[1].data, 5e-4)
    assert "v1 = greater(x, 1)" in drawn(Heads(lambda f, x: f(x * (x > 1))), x).titles


def test_a_model_that_also_returns_none():
    model = Heads(lambda layer, x: None)
    for drawing in (tn.draw(model, [1, 2]), tn.draw(model([1, 2]))):
        assert "out = linear(x, weight, bias)" in drawing.dot.source
    error = model([1, 2])[0].item() - 3
    for cost in (None, lambda outputs, y: F.quadratic_cost(outputs[0], y)):
        assert drawn(model, [1, 2], [3], cost=cost).numbers("a.bias", "grad") == pytest.approx(
            error, 1e-3
        )
    with pytest.raises(ValueError, match=r"gives 2 tensors.*cost=lambda"):
        tn.draw(Heads(lambda layer, x: layer(x)), [1, 2], [3])


@pytest.mark.parametrize(
    ("direction", "axis", "sign"), [("LR", 0, 1), ("RL", 0, -1), ("TB", 1, 1), ("BT", 1, -1)]
)
def test_direction(direction, axis, sign):
    picture = drawn(Value(1.0, "x").exp().exp(), direction=direction)
    move = picture.place("out") - picture.place("x")
    assert sign * move[axis] > 3 * abs(move[1 - axis])


@settings(max_examples=12)
@given(programs(max_steps=6, kinks=True, lengths=(2, 3, 4)))
def test_random_programs_show_the_engines_numbers(program):
    inputs = [Value(array, f"in{k}") for k, array in enumerate(program.draw())]
    cost = program.function(*inputs)
    cost.backward()
    drawing = tn.draw(cost)
    picture = Picture(drawing)
    assert len(picture.edges) == drawing.dot.source.count(" -> ")
    for tensor in inputs:
        if 1 < tensor.size <= 12:
            for heading, shown in [("value", tensor), ("grad", tensor.grad)]:
                expected = shown.numpy().ravel()
                np.testing.assert_allclose(picture.numbers(tensor.name, heading), expected, 5e-4)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t: tn.draw(t.data), TypeError, "not its .data"),
        (lambda t: tn.draw([]), ValueError, "nothing to draw"),
        (lambda t: tn.draw(t, direction="up"), ValueError, "direction"),
        (lambda t: tn.draw(t, depth=-1), ValueError, "depth"),
        (lambda t: tn.draw(t, last=0), ValueError, "last"),
        (lambda t: tn.draw(t, x=[1]), TypeError, "go with a model"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call(neuron())
