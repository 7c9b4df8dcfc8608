"""The McCulloch-Pitts neuron, the perceptron, the sigmoid neuron, and the activations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Perceptron as Reference

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
AND, OR, XOR = [0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 0]
Z = np.linspace(-4, 4, 80)


def neuron(activation, weight, bias):
    unit = nn.Neuron(len(weight), activation)
    unit.weight, unit.bias = weight, bias
    return unit


def slope(activation, z):
    return tn.grad(lambda z: F.ACTIVATIONS[activation](z).sum())(z).numpy()


def train(model, x, y, steps, lr):
    opt = optim.SGD(model.parameters(), lr=lr)
    for _ in range(steps):
        opt.zero_grad()
        F.quadratic_cost(model(x), y).backward()
        opt.step()


def separable(seed, count=60, width=4):
    """Points at least 0.2 from a hyperplane, and their sides."""
    rng = np.random.default_rng(seed)
    x, plane = rng.normal(size=(count, width)), rng.normal(size=width + 1)
    distance = (x @ plane[1:] + plane[0]) / np.linalg.norm(plane)
    return x[abs(distance) > 0.2], distance[abs(distance) > 0.2] > 0


def test_a_mcculloch_pitts_neuron_computes_logic():
    assert neuron("step", [1, 1], -2)(CORNERS).tolist() == AND
    assert neuron("step", [1, 1], -1)(CORNERS).tolist() == OR
    assert neuron("step", [-1], 0)([[0], [1]]).tolist() == [1, 0]


def test_at_exactly_0_a_step_fires_and_a_perceptron_does_not():
    perceptron = nn.Perceptron(1)
    perceptron.weight = [1]
    x = [[-5e-324], [0], [5e-324]]
    assert perceptron(x).tolist() == [0, 0, 1]
    assert neuron("step", [1], 0)(x).tolist() == [0, 1, 1]


@given(st.integers(0, 10**6), st.sampled_from(["float32", "float64"]))
def test_a_perceptron_converges_on_separable_data_within_novikoffs_bound(seed, dtype):
    x, y = separable(seed)
    perceptron = nn.Perceptron(4, dtype=dtype)
    result = perceptron.fit(x, y)
    assert result and result.converged
    assert_array_equal(perceptron(x).data, y)
    assert sum(result.mistakes) <= ((x * x).sum(1).max() + 1) / 0.2**2
    assert perceptron.weight.dtype == perceptron(x).dtype == dtype
    assert perceptron.fit(x, y).mistakes == []


def test_rosenblatts_rule_takes_scikit_learns_steps():
    x, y = separable(2, count=200, width=10)
    # From w = 0 the two treat z = 0 differently, unless the first label is 1.
    x, y = np.roll(x, -y.argmax(), 0), np.roll(y, -y.argmax())
    perceptron = nn.Perceptron(10)
    assert len(perceptron.fit(x, y, lr=0.3).mistakes) > 1
    reference = Reference(eta0=0.3, shuffle=False, tol=None, max_iter=50).fit(x, y)
    assert_allclose(perceptron.weight.data, reference.coef_[0])
    assert_allclose(perceptron.bias.data, reference.intercept_[0], atol=1e-15)


def test_a_perceptron_cannot_learn_xor_and_says_so():
    perceptron = nn.Perceptron(2)
    with pytest.warns(UserWarning, match="not converged after 3 epochs.*cycle"):
        result = perceptron.fit(CORNERS, XOR, epochs=10**9)
    assert not result and perceptron(CORNERS).tolist() != XOR


def test_a_perceptron_that_runs_out_of_epochs_says_so_and_can_go_on():
    perceptron = nn.Perceptron(2)
    with pytest.warns(UserWarning, match="after 2 epochs.*more epochs"):
        assert perceptron.fit(CORNERS, AND, epochs=2) == (False, [1, 3])
    assert perceptron.fit(CORNERS, AND, epochs=3) == (True, [3, 2, 1])


def test_two_layers_of_perceptrons_compute_xor(lesson):
    net = pickle.loads(pickle.dumps(lesson("neurons").xor_net))
    assert net(CORNERS).ravel().tolist() == XOR


@pytest.mark.parametrize("y", [np.c_[OR], pd.Series(OR) == 1, tn.Tensor(OR, dtype="float32")])
def test_a_perceptron_takes_data_as_users_hold_it(y):
    perceptron = nn.Perceptron(2)
    assert perceptron.fit(pd.DataFrame(CORNERS), y) == nn.Perceptron(2).fit(CORNERS.tolist(), OR)
    assert perceptron([0, 1]).item() == 1 and repr(perceptron) == "Perceptron(2)"


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (CORNERS, [-1, -1, -1, 1], {}, "pass y > 0"),
        (CORNERS, AND[:3], {}, "a label for each"),
        (CORNERS, np.eye(2), {}, "a label for each"),
        (CORNERS[:0], [], {}, "a label for each"),
        (CORNERS.T, [0, 1], {}, "width 2, but got width 4"),
        (CORNERS * np.nan, AND, {}, "NaN"),
        (CORNERS, AND, {"epochs": 0}, "epochs"),
        (CORNERS, AND, {"lr": -1}, "lr"),
        (CORNERS, AND, {"lr": 0}, "lr"),
    ],
)
def test_what_a_perceptron_refuses(x, y, options, message):
    with pytest.raises(ValueError, match=message):
        nn.Perceptron(2).fit(x, y, **options)


def test_a_small_change_of_weight_moves_a_sigmoid_neuron_a_little_and_may_flip_a_step():
    x, nudge = [1.0, 2.0], 1e-4
    weights = [2 - nudge / 2, -1], [2 + nudge / 2, -1]
    before, after = (neuron("sigmoid", w, 0)(x).item() for w in weights)
    assert_allclose(after - before, 0.25 * x[0] * nudge, rtol=1e-6)
    assert [neuron("step", w, 0)(x).item() for w in weights] == [0, 1]


def test_a_sigmoid_neuron_thresholded_at_a_half_is_a_perceptron():
    smooth, perceptron, x = nn.Neuron(3, "sigmoid"), nn.Perceptron(3), tn.randn(1000, 3)
    perceptron.load_state_dict(smooth.state_dict())
    assert_array_equal((smooth(x) > 0.5).data, perceptron(x).data)
    assert 0.1 < perceptron(x).mean() < 0.9


SIGMA = 1 / (1 + np.exp(-Z))
TANH = 2 / (1 + np.exp(-2 * Z)) - 1


@pytest.mark.parametrize(
    ("activation", "value", "derivative"),
    [
        ("step", Z >= 0, 0),
        ("sigmoid", SIGMA, SIGMA * (1 - SIGMA)),
        ("tanh", TANH, 1 - TANH**2),
        ("relu", np.maximum(0, Z), Z > 0),
        ("leaky_relu", np.where(Z > 0, Z, 0.01 * Z), np.where(Z > 0, 1, 0.01)),
        ("identity", Z, 1),
    ],
)
def test_each_activation_and_its_derivative(activation, value, derivative):
    assert_allclose(F.ACTIVATIONS[activation](Z).data, value, rtol=1e-10)
    assert_allclose(slope(activation, Z), derivative, rtol=1e-10)


def test_gradient_descent_cannot_train_steps():
    for activation, learns in (("step", False), ("sigmoid", True)):
        layer = nn.Layer(2, 1, activation)
        layer.weight, layer.bias = [[-1, -1]], [0.5]
        train(layer, CORNERS, AND, steps=300, lr=5)
        assert ((layer(CORNERS) > 0.5).ravel().tolist() == AND) == learns
        assert (layer.weight.tolist() != [[-1, -1]]) == learns


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
def test_sigmoid_and_tanh_saturate(activation):
    assert slope(activation, [-10.0, 10.0]).max() < 2e-4 * slope(activation, 0.0)


def test_behind_sigmoids_a_neurons_weight_gradients_share_a_sign_but_tanh_is_centred():
    for activation, shared in (("sigmoid", True), ("tanh", False)):
        net = nn.MLP(5, [30, 4], activation)
        F.quadratic_cost(net(tn.randn(5)), tn.randn(4)).backward()
        signs = np.sign(net.layers[1].weight.grad.data)
        assert (np.ptp(signs, axis=1) == 0).tolist() == [shared] * 4
    assert_allclose([F.tanh(Z).mean().item(), F.sigmoid(Z).mean().item()], [0, 0.5], atol=1e-15)


def test_about_half_of_the_relus_start_active(lesson):
    assert 0.45 < lesson("neurons").active_share("relu") < 0.55


def test_a_relu_can_die_and_a_leaky_one_recovers():
    x = np.linspace(0, 1, 10)[:, None]
    for activation, recovers in (("relu", False), ("leaky_relu", True)):
        layer = nn.Layer(1, 1, activation)
        layer.weight, layer.bias = [[1]], [3]
        train(layer, x, x, steps=1, lr=1.5)  # one step that is too large
        assert (layer(x) <= 0).all()
        train(layer, x, x, steps=500, lr=1)
        assert (F.quadratic_cost(layer(x), x).item() < 1e-6) == recovers


def test_only_an_identity_output_reaches_any_target():
    x = np.linspace(-1, 1, 10)[:, None]
    for activation, fits in (("identity", True), ("tanh", False), ("relu", False)):
        layer = nn.Layer(1, 1, activation)
        train(layer, x, 5 * x - 1, steps=100, lr=1)
        assert np.allclose(layer(x).data, 5 * x - 1) == fits
