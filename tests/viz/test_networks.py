"""The diagram of a net's neurons and weights."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.viz.reading import SVG, Picture, steps_in, texts, worked_net
from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.viz import colors


def shown(picture, column, symbol):
    nodes = [node for key, node in picture.nodes.items() if key.startswith(f"neuron{column}_")]
    lines = [line for node in nodes for line in texts(node)]
    return [float(line[4:]) for line in lines if line.startswith(f"{symbol} = ")]


def test_the_worked_example():
    model = worked_net()
    picture = Picture(tn.draw(model, [1, 2], [1, 0]))
    assert shown(picture, 0, "x") == [1, 2]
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
            # It ends at the height of neuron j, and starts at that of neuron k.
            points = line.get("d")[1:].replace("C", " ").split()
            for point, name in [(points[0], f"{column - 1}_{k}"), (points[-1], f"{column}_{j}")]:
                height = float(picture.nodes[f"neuron{name}"][0].get("cy"))
                assert float(point.split(",")[1]) == pytest.approx(height, abs=1.5)
    assert np.all(np.diff([widths[size] for size in sorted(widths)]) > 0)


def test_wide_layers_are_shortened():
    picture = Picture(tn.draw(nn.MLP(784, [30, 10])))
    assert picture.texts.count("⋮") == 2
    assert {"784", "30 × relu", "10 × identity", "783"} <= set(picture.texts)
    assert len(picture.edges) == 200
    assert len(Picture(tn.draw(nn.MLP(784, [30, 10]), neurons=4)).edges) == 32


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
    steps = steps_in(tn.draw(worked_net(), [1, 2], [1, 0]).html)
    assert [step["phase"] for step in steps] == ["start", *["forward"] * 3, *["backward"] * 2]
    assert steps[1]["lines"][0] == (
        "z¹ = W¹ a⁰ + b¹ = [0.1 -0.2; 0.4 0.3] @ [1; 2] + [0; 0.1] = [-0.3; 1.1]"
    )
    assert steps[4]["lines"][0].startswith("BP1")
    assert steps[4]["lines"][0].endswith("= [-0.1329; 0.1465]")
    bp2, bp3, bp4 = steps[5]["lines"]
    assert "( [0.5 0.2; -0.6 0.7] @ [-0.1329; 0.1465] )" in bp2
    assert bp2.endswith("= [-0.009088; 0.03416]")
    assert bp3 == "BP3  ∂C/∂b¹ = δ¹"
    assert bp4.endswith("@ [1 2] = [-0.009088 -0.01818; 0.03416 0.06831]")


def test_softmax_is_not_passed_off_as_elementwise():
    model = nn.MLP(2, [3], output_activation="softmax")
    equation = steps_in(tn.draw(model, [1, 2], [1, 0, 0]).html)[-1]["lines"][0]
    assert "through softmax" in equation and "⊙" not in equation


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        ([np.ones((5, 2))], {}, ValueError, r"one sample of 2 inputs.*\(5, 2\)"),
        ([[1, 2], 1], {}, ValueError, "cost=F.cross_entropy"),
        ([], {"y": [1, 0]}, TypeError, "needs a sample"),
        ([[1, 2]], {"cost": F.mse_loss}, TypeError, "needs a target"),
        ([[1, 2]], {"x": [1, 2]}, TypeError, "one sample and one target"),
        ([], {"neurons": 1}, ValueError, "neurons"),
    ],
)
def test_bad_arguments(arguments, options, error, words):
    with pytest.raises(error, match=words):
        tn.draw(worked_net(), *arguments, **options)


def test_a_cost_by_name_is_refused_with_the_function_to_pass():
    with pytest.raises(TypeError, match=r"such as F\.cross_entropy"):
        tn.draw(worked_net(), [1, 2], 1, cost="cross_entropy")
