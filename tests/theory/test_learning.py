"""Costs, descent and depth. BP1-BP4 are in tests/check, and overfitting in tests/training."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 3)), RNG.random((12, 4))


def gradient(net, x, y):
    net.zero_grad()
    F.quadratic_cost(net(x), y).backward()
    return np.concatenate([p.grad.numpy().ravel() for p in net.parameters()])


def test_the_quadratic_cost_sums_over_outputs_and_averages_over_samples():
    a = RNG.random(Y.shape)
    cost = F.quadratic_cost(a, Y).item()
    assert_allclose(cost, sum(np.linalg.norm(row) ** 2 for row in Y - a) / (2 * 12))
    assert_allclose(cost, F.mse_loss(a, Y).item() * 4 / 2)


@pytest.mark.parametrize("lr", [1e-2, 1e-4, 1e-6])
def test_a_small_step_lowers_the_cost_by_the_rate_times_the_squared_gradient(lr):
    net = nn.MLP(3, [5, 4], "sigmoid", "sigmoid")
    before, slope = F.quadratic_cost(net(X), Y).item(), gradient(net, X, Y)
    optim.SGD(net.parameters(), lr=lr).step()
    change = F.quadratic_cost(net(X), Y).item() - before
    assert_allclose(change, -lr * slope @ slope, rtol=lr)


def test_the_mini_batches_of_an_epoch_average_to_the_whole_gradient():
    net = nn.MLP(3, [5, 4], "tanh")
    estimates = [gradient(net, X[rows], Y[rows]) for rows in RNG.permutation(12).reshape(4, 3)]
    assert_allclose(np.mean(estimates, 0), gradient(net, X, Y), atol=1e-14)
    assert not np.allclose(estimates[0], estimates[1])


def test_whole_and_stochastic_descent_both_reach_the_least_squares_fit(lesson):
    x = np.random.default_rng(1).normal(size=(40, 2))
    y = x @ [[1.0], [-1.0]] + 0.1 * np.sin(np.arange(40))[:, None]
    best, descend = np.linalg.lstsq(x, y)[0].ravel(), lesson("descent").stochastic
    whole = descend(x, y, batch=40, epochs=200)
    assert (np.diff([F.quadratic_cost(x @ v, y).item() for v in whole[:50]]) < 0).all()
    assert_allclose(whole[-1], best, atol=1e-4)
    assert_allclose(descend(x, y, batch=4, epochs=20)[-1], best, atol=0.02)


def test_cross_entropy_on_sigmoids_gives_an_error_of_a_minus_y():
    z, y = tn.Value([-8.0, 0.3, 8.0]), np.array([1, 1, 0])
    a = z.sigmoid()
    F.binary_cross_entropy(a, y, reduction="sum").backward()
    assert_allclose(z.grad.data, a.data - y, rtol=1e-10)


def test_with_cross_entropy_a_saturated_neuron_still_learns(lesson):
    unlearn = lesson("backpropagation").unlearn
    assert unlearn(F.quadratic_cost, 50)[-1] > 0.97
    assert unlearn(F.binary_cross_entropy, 50)[-1] < 0.15


def test_the_error_shrinks_in_a_deep_sigmoid_net_and_relu_with_he_weights_cures_it(lesson):
    error_sizes = lesson("depth").error_sizes
    sigmoid, relu = error_sizes("sigmoid", "scaled"), error_sizes("relu", "he")
    assert (np.diff(sigmoid) > 0).all() and sigmoid[0] < 1e-3 * sigmoid[-1]
    assert 0.3 < relu[0] / relu[-1] < 5


def test_scaled_weights_cure_saturation_but_not_the_shrinking():
    def first_layer_and_shrinking(init):
        net = nn.MLP(400, [400] + [30] * 6, "sigmoid", "sigmoid", init=init)
        first, *_, last = tn.backprop.by_hand(net, tn.randn(20, 400), tn.rand(20, 30)).layers
        saturated = np.mean(abs(first.a - 0.5) > 0.49)
        return saturated, np.linalg.norm(first.delta) / np.linalg.norm(last.delta)

    assert first_layer_and_shrinking("normal")[0] > 0.7
    saturated, ratio = first_layer_and_shrinking("scaled")
    assert saturated < 0.01 and ratio < 1e-3
