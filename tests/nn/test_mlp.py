import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Value, nn, optim
from tinygrad_nn.nn import functional as F

X = np.array([[1.0, 2.0], [-1.0, 0.0], [0.0, 3.0]])


def test_the_worked_example():
    model = nn.MLP(2, [2, 2], "sigmoid", "sigmoid")
    first, second = model.layers
    first.weight, first.bias = [[0.1, -0.2], [0.4, 0.3]], [0, 0.1]
    second.weight, second.bias = [[0.5, -0.6], [0.2, 0.7]], [0.1, -0.1]
    cost = F.quadratic_cost(model([1, 2]), [1, 0])
    cost.backward()
    assert_allclose(cost.data, 0.337968, atol=5e-7)
    assert_allclose(second.bias.grad.data, [-0.132944, 0.146475], atol=5e-7)
    assert_allclose(first.bias.grad.data, [-0.009088, 0.034157], atol=5e-7)


@pytest.mark.parametrize("activation", [*F.ACTIVATIONS, None, tn.sin])
def test_neuron_by_neuron_equals_the_matrix_form(activation):
    layer = nn.Layer(2, 3, activation)
    results = []
    for out in (layer(X), tn.stack([neuron(X) for neuron in layer.neurons], 1)):
        layer.zero_grad()
        (out * [1, -2, 3]).sum().backward()
        results.append([out.data, layer.weight.grad.data, layer.bias.grad.data])
    for whole, by_neuron in zip(*results, strict=True):
        assert_allclose(by_neuron, whole, atol=1e-14)


def test_neurons_are_live_views():
    layer = nn.Layer(2, 3, None)
    neuron = layer.neurons[-1]
    layer.weight, layer.bias = np.arange(6).reshape(3, 2), 0
    assert neuron([1, 1]).item() == 9
    neuron.weight, neuron.bias = [7, 8], 1
    neuron.weight[0] = 6
    assert (layer.weight.tolist()[2], layer.bias.tolist()) == ([6, 8], [0, 0, 1])
    layer([1, 2]).sum().backward()
    for p in neuron.parameters():
        p.data -= 0.5 * p.grad
    with tn.no_grad():
        neuron.bias += 2
    assert (layer.weight.tolist(), layer.bias.tolist()) == ([[0, 1], [2, 3], [5.5, 7]], [0, 0, 2.5])
    neuron.zero_grad()
    assert layer.weight.grad.tolist() == [[1, 2], [1, 2], [0, 0]]


def test_writes_to_a_neuron_are_never_lost():
    layer = nn.Layer(2, 3)
    with pytest.raises(ValueError, match="shape"):
        layer.neurons[0].weight = [1, 2, 3]
    with pytest.raises(AttributeError, match=r"layer\.activation"):
        layer.neurons[0].activation = "tanh"
    with pytest.raises(ValueError, match="cannot be trained"):
        optim.SGD(layer.neurons[0].parameters())
    with tn.no_grad(), pytest.raises(ValueError, match="cannot be trained"):
        optim.SGD(layer.neurons[0].parameters())
    layer(X).sum().backward()
    with pytest.raises(ValueError, match="no_grad"):
        for p in layer.neurons[0].parameters():
            p -= 0.1 * p.grad
    with pytest.raises(IndexError, match="no neuron 3"):
        layer.neurons[3]


def test_a_lone_neuron():
    neuron = nn.Neuron(2, "step")
    neuron.weight, neuron.bias = [1, 1], -1.5
    assert neuron([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist() == [0, 0, 0, 1]
    assert neuron([1, 1]).shape == ()
    assert [p.shape for p in neuron.parameters()] == [(2,), ()]


def test_a_program_in_micrograds_style_learns():
    model = nn.MLP(2, [4, 1], "tanh")
    points, signs = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1]
    for _ in range(300):
        scores = [model([Value(a), Value(b)]) for a, b in points]
        loss = sum((score - y) ** 2 for score, y in zip(scores, signs, strict=True))
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.02 * p.grad
    assert loss.item() < 0.01


def test_the_gradient_reaches_a_list_of_scalars():
    layer, inputs = nn.Layer(2, 1, None, dtype="float32"), [Value(1.0), Value(2.0)]
    layer(inputs).backward()
    assert [x.grad.item() for x in inputs] == layer.weight.tolist()[0]


@pytest.mark.parametrize(
    "data", [X.tolist(), X.astype(int), pd.DataFrame(X), np.asfortranarray(X), tn.Tensor(X)]
)
def test_data_in_any_form_is_cast_to_the_parameters_dtype(data):
    model = nn.MLP(2, [3, 1], dtype="float32")
    assert model(data).dtype == np.float32
    assert_allclose(model(data).data, model(X.astype(np.float32)).data, rtol=1e-6)


def test_an_activation_for_each_layer():
    def given(*args):
        return [layer.activation for layer in nn.MLP(2, [3, 3, 1], *args).layers]

    assert given() == ["relu", "relu", None]
    assert given(["tanh", tn.sin, "sigmoid"]) == ["tanh", tn.sin, "sigmoid"]
    assert given(["tanh", None], "step") == ["tanh", None, "step"]


def test_an_activations_own_parameters_are_trained():
    model = nn.MLP(2, [3, 1], nn.LayerNorm(3))
    assert "layers.0.activation.weight" in dict(model.named_parameters())


@pytest.mark.parametrize(
    ("init", "weight_variance", "bias_variance"),
    [
        ("scaled", 1 / 50, 1 / 50),
        ("normal", 1, 1),
        ("uniform", 1 / 150, 1 / 150),
        ("xavier", 2 / 4050, 0),
        ("he", 2 / 50, 0),
        (nn.init.xavier_normal_, 2 / 4050, 0),
        (lambda w: nn.init.kaiming_uniform_(w, 0.5, "fan_out"), 2 / 1.25 / 4000, 0),
        (lambda w: np.resize([-3, 3], w.shape), 9, 0),
    ],
)
def test_initial_variances(init, weight_variance, bias_variance):
    layer = nn.Layer(50, 4000, init=init)
    assert_allclose((layer.weight.data**2).mean(), weight_variance, rtol=0.02)
    assert_allclose((layer.bias.data**2).mean(), bias_variance, rtol=0.1)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (2, 2, 3)])
def test_orthogonal_weights(shape):
    weight = nn.init.orthogonal_(nn.Parameter(np.zeros(shape)), gain=2)
    assert_allclose(np.linalg.svdvals(weight.data.reshape(shape[0], -1)), 2)


def test_the_seed_decides_the_weights():
    def weights(seed):
        tn.seed(seed)
        return nn.MLP(2, [3]).layers[0].weight.data

    assert_array_equal(weights(1), weights(1))
    assert (weights(1) != weights(2)).all()


def test_the_wrong_width_names_the_layer_and_both_widths():
    model = nn.Sequential(nn.Linear(2, 3), nn.MLP(4, [1]))
    with pytest.raises(ValueError, match=r"Layer\(4, 1.* at '1\.layers\.0'.*width 4.*width 3"):
        model(X)
    with pytest.raises(ValueError, match=r"Neuron\(3.*width 3.*width 2"):
        nn.Neuron(3)(X)
    with pytest.raises(ValueError, match=r"reshape\(-1, 1\)"):
        nn.MLP(1, [2])([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match="Flatten"):
        nn.MLP(4, [2])(np.ones((3, 2, 2)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.MLP(2, []), "nouts"),
        (lambda: nn.MLP(2, 3), "nouts"),
        (lambda: nn.MLP(2, [0]), "at least 1"),
        (lambda: nn.MLP(2.5, [1]), "whole number"),
        (lambda: nn.MLP(2, [1], "rleu"), "'relu'.*'rleu'"),
        (lambda: nn.MLP(2, [2, 1], nn.Tanh), r"Tanh\(\)"),
        (lambda: nn.MLP(2, [2, 1], ["relu"] * 3), "3 activations"),
        (lambda: nn.MLP(2, [2, 1], ["relu"] * 2, "tanh"), "output_activation"),
        (lambda: nn.MLP(2, [1], init="glorot"), "'xavier'"),
        (lambda: nn.MLP(2, [1], dtype=int), "float32 or float64"),
        (lambda: nn.Linear(2, 1, "relu"), r"nn\.Layer"),
    ],
)
def test_bad_settings_are_refused_at_once(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize("activation", ["softmax", nn.functional.softmax, nn.LogSoftmax(), tn.sin])
def test_a_neuron_gives_its_column_when_the_activation_mixes_the_columns(activation):
    layer, x = nn.Layer(1, 3, activation), [[1.0], [2.0]]
    assert layer.neurons[1](x).tolist() == layer(x)[:, 1].tolist()
    assert layer.neurons[1](2.0).item() == layer([2.0])[1].item()
