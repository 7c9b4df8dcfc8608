"""The diagram of a net's neurons and weights."""

import re
import types

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.viz.reading import SVG, Picture, checked_sides, steps_in, texts, worked_net
from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.viz import colors, page
from tinygrad_nn.viz.network import read_network
from tinygrad_nn.viz.network_replay import NetworkReplay


def shown(picture, column, symbol):
    nodes = [node for key, node in picture.nodes.items() if key.startswith(f"neuron{column}_")]
    lines = [line for node in nodes for line in texts(node)]
    return [float(line[4:]) for line in lines if line.startswith(f"{symbol} = ")]


def points(path):
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path.get("d")), float)


def middle(node):
    if node[0].tag == f"{SVG}ellipse":
        return float(node[0].get("cy"))
    heights = points(node[0])[:, 1]
    return (heights.min() + heights.max()) / 2


def steps_of(model, x, y, cost=None):
    """With no layout, which is the slow part."""
    return steps_in(page.page("", [""], NetworkReplay(read_network(model, x, y, cost)).steps))


def test_the_worked_example():
    model = worked_net()
    picture = Picture(tn.draw(model, [1, 2], [1, 0]))
    assert {"x₁ = 1", "x₂ = 2", "layer 1", "layer 2"} <= set(picture.texts)
    assert shown(picture, 1, "z") == [-0.3, 1.1]
    assert texts(picture.nodes["weight1_1_1_tag"]) == ["0.3", "0.0683"]
    assert shown(picture, 1, "a") == [0.426, 0.75]
    assert shown(picture, 1, "δ") == [-0.00909, 0.0342]
    assert shown(picture, 2, "δ") == [-0.133, 0.146]
    assert shown(picture, 2, "b") == [0.1, -0.1]
    assert "δ = ∂C/∂z, with C = 0.338 for y = [1 0]" in picture.texts
    assert all(parameter.grad is None for parameter in model.parameters())


def test_edges_show_sign_and_size():
    model = worked_net()
    picture = Picture(tn.draw(model))
    widths = {}
    for column, layer in enumerate(model.layers, 1):
        for (j, k), weight in np.ndenumerate(layer.weight.data):
            line = picture.edges[f"weight{column}_{j}_{k}"].find(f"{SVG}path")
            assert line.get("stroke") == (colors.BLUE if weight > 0 else colors.VERMILION)
            assert (line.get("stroke-dasharray") is None) == (weight > 0)
            assert texts(picture.nodes[f"weight{column}_{j}_{k}_tag"]) == [f"{weight:g}"]
            widths[abs(weight)] = float(line.get("stroke-width", 1))
            # It runs from neuron k to its tag, and on to neuron j.
            name = f"weight{column}_{j}_{k}"
            stops = [f"neuron{column - 1}_{k}", f"{name}_tag", f"neuron{column}_{j}"]
            for edge, ends in [(name, stops[:2]), (f"{name}_end", stops[1:])]:
                path = points(picture.edges[edge].find(f"{SVG}path"))
                middles = [middle(picture.nodes[end]) for end in ends]
                np.testing.assert_allclose(path[[0, -1], 1], middles, atol=1.5)
    assert np.all(np.diff([widths[size] for size in sorted(widths)]) > 0)


def test_wide_layers_are_shortened():
    picture = Picture(tn.draw(nn.MLP(784, [30, 10])))
    assert picture.texts.count("⋮") == 2
    assert {"784", "30 × relu", "10 × identity", "x₇₈₄"} <= set(picture.texts)
    assert len(picture.edges) == 200
    assert tn.draw(nn.MLP(784, [30, 10]), neurons=4).dot.source.count("_end") == 32


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_errors_are_the_bias_gradients_for_any_cost(dtype):
    model, x = nn.MLP(3, [5, 4], activation="tanh", dtype=dtype), [0.5, -1, 2]
    picture = Picture(tn.draw(model, x, 2, cost=F.cross_entropy))
    F.cross_entropy(model([x]), [2]).backward()
    for column, layer in enumerate(model.layers, 1):
        np.testing.assert_allclose(shown(picture, column, "δ"), layer.bias.grad.data, rtol=5e-3)


def test_a_sequential_stack_is_drawn_without_dropout_and_left_in_training():
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Dropout(0.9), nn.Linear(3, 1))
    picture = Picture(tn.draw(model, [1, 2]))
    assert all(module.training for module in model.modules())
    np.testing.assert_allclose(shown(picture, 2, "a"), model.eval()([1, 2]).data, rtol=5e-3)


def test_frozen_nets_and_no_grad_give_the_same_picture():
    expected = tn.draw(worked_net(), [1, 2], [1, 0]).dot.source
    with tn.no_grad():
        assert tn.draw(worked_net().freeze(), [1, 2], [1, 0]).dot.source == expected


def test_a_sample_in_any_form():
    pandas = pytest.importorskip("pandas")
    model = worked_net()
    expected = tn.draw(model, [1.0, 2.0], [1.0, 0.0]).dot.source
    forms = [tuple, Tensor, pandas.Series, lambda v: pandas.DataFrame([v]), lambda v: np.c_[v]]
    for form in forms:
        assert tn.draw(model, x=form([1, 2]), y=form([1, 0])).dot.source == expected


def test_nan_weights_stand_out():
    model = worked_net()
    model.layers[0].weight = [[np.nan, 0], [1, 1]]
    picture = Picture(tn.draw(model, [1, 2], [1, 0]))
    assert picture.edges["weight1_0_0"].find(f"{SVG}path").get("stroke") == colors.ALARM
    assert "a = NaN" in picture.texts


class Residual(nn.MLP):
    def forward(self, x):
        return super().forward(x) + x


def test_another_kind_of_model_is_drawn_by_what_it_computes():
    model = Residual(2, [2])
    picture = Picture(tn.draw(model, [1.0, 2.0], [0.0, 0.0]))
    assert model.layers[0].bias.grad is None
    error = model([1.0, 2.0]).data
    np.testing.assert_allclose(picture.numbers("layers.0.bias", "grad"), error, rtol=5e-4)
    with pytest.raises(ValueError, match=r"Residual .* tn.draw\(model, x\)"):
        tn.draw(model)


def test_the_replay_goes_through_the_four_equations():
    html = tn.draw(worked_net(), [1, 2], [1, 0]).html
    steps = steps_in(html)
    assert [step["title"][:3] for step in steps[4:]] == ["BP1", "BP3", "BP4", "BP2", "BP3", "BP4"]
    assert "layers." not in html and not re.search("[¹²]", html)  # one numbering
    assert steps[1]["lines"][0] == (
        "z^[1] = W^[1]a^[0] + b^[1] = [0.1 -0.2; 0.4 0.3] · [1; 2] + [0; 0.1] = [-0.3; 1.1]"
    )
    assert steps[3]["lines"][-1] == (
        "C = (1)/(2)∑(a^[2]_j - y_j)^2 = (1)/(2)(0.4657 - 1)^2 + (1)/(2)(0.6249 - 0)^2 = 0.338"
    )
    assert steps[4]["lines"] == [
        "∇_aC = a^[2] - y = [0.4657 - 1; 0.6249 - 0] = [-0.5343; 0.6249]",
        "φ′(z^[2]) = a^[2] ⊙ (1 - a^[2]) = [0.4657 × (1 - 0.4657); 0.6249 × (1 - 0.6249)] "
        "= [0.2488; 0.2344]",
        "δ^[2] = ∇_aC ⊙ φ′(z^[2]) = [-0.5343; 0.6249] ⊙ [0.2488; 0.2344] = [-0.1329; 0.1465]",
    ]
    assert "⊙ multiplies element by element." in steps[4]["notes"]
    bp2, bp3, bp4 = (step["lines"] for step in steps[7:])
    assert "(W^[2])^Tδ^[2] = [0.5 0.2; -0.6 0.7] · [-0.1329; 0.1465]" in bp2[0]
    assert bp3 == ["(∂C)/(∂b^[1]) = δ^[1] = [-0.009088; 0.03416]"]
    assert bp4[0].endswith("· [1 2] = [-0.009088 -0.01818; 0.03416 0.06831]")


COSTS = [
    (F.quadratic_cost, "a^[2] - y"),
    (nn.MSELoss(), "(a^[2] - y)"),
    (F.l1_loss, "sign(a^[2] - y)"),
    (F.binary_cross_entropy, "(a^[2] ⊙ (1 - a^[2]))"),
    (nn.BCEWithLogitsLoss(), "(p - y)"),
    (nn.CrossEntropyLoss(), "p - y"),
    (F.nll_loss, "-y"),
]


@pytest.mark.parametrize(
    ("cost", "gradient", "outputs"), [(*c, 3) for c in COSTS] + [(*c, 1) for c in COSTS[:5]]
)
def test_each_cost_is_worked_out_truly(cost, gradient, outputs):
    tn.seed(0)
    model = nn.MLP(2, [4, outputs], "tanh", "sigmoid")
    y = 1 if gradient in ("p - y", "-y") else [0, 1, 0.25][:outputs]
    steps = steps_of(model, [0.5, -1], y, cost)
    assert gradient in steps[4]["lines"][0]
    assert checked_sides(steps[3:4]) == 1 and checked_sides(steps[4:]) >= 7


@pytest.mark.parametrize("activation", F.ACTIVATIONS)
def test_each_activation_is_worked_out_truly(activation):
    tn.seed(1)
    model = nn.MLP(2, [3, 2], activation, activation)
    steps = steps_of(model, [0.5, -1], [1, 0])
    assert checked_sides(steps) >= 7
    F.quadratic_cost(model([0.5, -1]), [1, 0]).backward()
    written = re.findall(r"[-\d.e]+", steps[-1]["lines"][0].rpartition("=")[2])
    np.testing.assert_allclose(
        np.array(written, float), model.layers[0].weight.grad.data.flat, 1e-3
    )


def test_a_formula_is_given_only_for_what_was_computed():
    def sigmoid(z):
        return 2 * z

    model = nn.Sequential(nn.Layer(2, 2, sigmoid), nn.Linear(2, 2), nn.LeakyReLU(0.3))
    steps = steps_of(model, [1, 2], [1, 0], nn.MSELoss(reduction="sum"))
    said = str([(step["lines"], step.get("notes")) for step in steps])
    assert "(1 - a" not in said and "and 0.01 " not in said and "∑" not in said
    assert steps[3]["lines"][-1].startswith("C = MSELoss(a^[2],y) = ")


@pytest.mark.parametrize("activation", ["softmax", F.log_softmax])
def test_softmax_is_not_passed_off_as_elementwise(activation):
    step = steps_of(nn.MLP(2, [3], output_activation=activation), [1, 2], [1, 0, 0])[-3]
    assert "ties its neurons" in step["notes"][1] and "φ′" not in "".join(step["lines"])


def test_long_vectors_stay_columns():
    steps = steps_of(nn.MLP(784, [30, 10]), np.arange(784), 3, F.cross_entropy)
    assert steps[0]["lines"] == [
        "a^[0] = x = [0; 1; ⋮; 782; 783]",
        "y = [0; 0; 0; 1; 0; 0; 0; 0; 0; 0]",
    ]


def test_inputs_are_named():
    pandas = pytest.importorskip("pandas")
    model, table = worked_net(), pandas.DataFrame({"age": [1, 3], "<b>": [2, 4]})
    expected = tn.draw(model, [1, 2], inputs=["age", "<b>"])
    assert texts(Picture(expected).nodes["neuron0_1"]) == ["<b>", "x₂ = 2"]
    for sample in (table.iloc[0], table[:1]):
        assert tn.draw(model, sample).dot.source == expected.dot.source
    assert texts(Picture(tn.draw(model, inputs=table)).nodes["neuron0_0"]) == ["age"]


def test_a_region_net_keeps_its_weights_and_thresholds():
    model = nn.MLP(2, [6, 2, 1], "step", "step")
    model.layers[1].weight, model.layers[1].bias = np.kron(np.eye(2), np.ones(3)), [-2.5, -2.5]
    picture = Picture(tn.draw(model))
    assert sum(name.endswith("_tag") for name in picture.nodes) == 12 + 12 + 2
    assert [texts(picture.nodes[f"weight2_1_{k}_tag"])[0] for k in range(6)] == list("000111")
    assert shown(picture, 2, "θ") == [2.5, 2.5] and shown(picture, 2, "b") == [-2.5, -2.5]
    assert "θ" not in tn.draw(worked_net()).dot.source


def test_the_symbolic_form():
    picture = Picture(tn.draw(nn.MLP(2, [3, 1]), symbolic=True))
    assert texts(picture.nodes["weight1_2_0_tag"]) == ["w", "[1]", "31"]
    assert texts(picture.nodes["bias2_0_tag"]) == ["b", "[2]", "1"]
    assert texts(picture.nodes["neuron1_1"]) == ["Σ → φ", "z", "[1]", "2", "a", "[1]", "2"]
    assert not any(re.search(r"\d\.\d", text) for text in picture.texts)
    wide = Picture(tn.draw(nn.MLP(784, [30]), symbolic=True))
    assert texts(wide.nodes["weight1_29_783_tag"]) == ["w", "[1]", "30, 784"]


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        ([np.ones((5, 2))], {}, ValueError, r"one sample of 2 inputs.*\(5, 2\)"),
        ([[1, 2], 1], {}, ValueError, "cost=F.cross_entropy"),
        ([], {"y": [1, 0]}, TypeError, "needs a sample"),
        ([[1, 2]], {"cost": F.mse_loss}, TypeError, "needs a target"),
        ([[1, 2]], {"x": [1, 2]}, TypeError, "one sample and one target"),
        ([], {"inputs": ["a"]}, ValueError, "2 inputs, but inputs= gives 1"),
        ([], {"inputs": "ab"}, TypeError, "a list of names"),
        ([[1, 2]], {"symbolic": True}, TypeError, "no numbers"),
        ([], {"neurons": 1}, ValueError, "neurons"),
    ],
)
def test_bad_arguments(arguments, options, error, words):
    with pytest.raises(error, match=words):
        tn.draw(worked_net(), *arguments, **options)


def test_a_cost_by_name_is_refused_with_the_function_to_pass():
    with pytest.raises(TypeError, match=r"such as F\.cross_entropy"):
        tn.draw(worked_net(), [1, 2], 1, cost="cross_entropy")


def test_a_model_with_a_layer_inside_a_plain_object_can_be_drawn():
    class Wrapped(nn.Module):
        def __init__(self):
            self.parts = types.SimpleNamespace(layer=nn.Linear(2, 1))

        def forward(self, x):
            return self.parts.layer(x)

    assert "linear" in tn.draw(Wrapped(), [1.0, 2.0]).dot.source
