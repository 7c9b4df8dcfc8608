"""Feed-forward nets, and what they can represent."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F


@pytest.mark.parametrize("widths", [(2, 3, 1), (4, 4, 4), (3, 5, 2, 4)])
def test_neuron_by_neuron_and_as_matrices_give_the_same_values_and_gradients(widths):
    activations = ["tanh", "sigmoid", "leaky_relu"][: len(widths) - 1]
    net, x = nn.MLP(widths[0], widths[1:], activations), tn.randn(widths[0])
    assert len(net.layers) == len(widths) - 1  # the input is not a layer
    by_matrices = net(x)
    (by_matrices**2).sum().backward()
    expected = [p.grad.numpy() for p in net.parameters()]

    # Scalars, as in micrograd: w[j][k] joins neuron k of the layer before to neuron j.
    scalars = [np.vectorize(tn.Value, otypes=[object])(p.numpy()) for p in net.parameters()]
    a = x.tolist()
    for w, b, name in zip(scalars[::2], scalars[1::2], activations, strict=True):
        sums = [b[j] + sum(w[j][k] * a[k] for k in range(len(a))) for j in range(len(b))]
        a = [F.ACTIVATIONS[name](z) for z in sums]
    sum(output**2 for output in a).backward()
    assert_allclose([output.item() for output in a], by_matrices.data, rtol=1e-12)
    for values, gradient in zip(scalars, expected, strict=True):
        assert_allclose([v.grad.item() for v in values.flat], gradient.ravel(), rtol=1e-10)

    net.zero_grad()
    a = x
    for layer in net.layers:
        a = [neuron(a) for neuron in layer.neurons]
    sum(output**2 for output in a).backward()
    for parameter, gradient in zip(net.parameters(), expected, strict=True):
        assert_allclose(parameter.grad.data, gradient, rtol=1e-10)


@given(st.lists(st.integers(1, 6), min_size=3, max_size=3))
def test_without_activations_two_layers_equal_one(lesson, widths):
    net, x = nn.MLP(widths[0], widths[1:], "identity"), tn.randn(20, widths[0])
    single = lesson("networks").collapse(*net.layers)
    assert_allclose(single(x).data, net(x).data, atol=1e-12)
    net.layers[0].activation = "tanh"
    assert not np.allclose(single(x).data, net(x).data)


@pytest.mark.parametrize("f", [np.sqrt, np.exp, lambda x: abs(np.sin(7 * x))])
@pytest.mark.parametrize(("epsilon", "enough"), [(0.1, 60), (0.02, 1500)])
def test_enough_sigmoid_units_come_within_any_epsilon(lesson, f, epsilon, enough):
    staircase, x = lesson("networks").staircase, np.linspace(0, 1, 2001)[:, None]
    errors = [abs(staircase(f, units)(x).data - f(x)).max() for units in (2, enough)]
    assert errors[0] > epsilon > errors[1]


def test_one_hidden_layer_also_fits_a_function_on_the_unit_cube():
    def f(x):
        return np.sin(4 * x[:, 0] * x[:, 1]) + x[:, 2] ** 2

    def largest_error(units):
        net = nn.MLP(3, [units, 1], "tanh", init="normal")
        hidden = np.c_[net.layers[0](seen).data, np.ones(len(seen))]
        *weights, bias = np.linalg.lstsq(hidden, f(seen))[0]
        net.layers[1].weight, net.layers[1].bias = [weights], [bias]
        return abs(net(unseen).data[:, 0] - f(unseen)).max()

    seen, unseen = tn.rand(2, 3000, 3).numpy()
    few, some, many = map(largest_error, (4, 40, 400))
    assert few > 0.5 > some > 0.01 > many
