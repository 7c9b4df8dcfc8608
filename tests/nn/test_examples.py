"""The examples, at a small size, and the theory that they show."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_the_hinge_loss_separates_the_moons(tmp_path):
    picture = tmp_path / "moons.png"
    assert example("moons")["main"](plot=picture) > 0.98
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_more_radial_basis_units_come_closer_to_a_continuous_function():
    few, some, many = example("radial_basis")["main"](units=(3, 10, 40), steps=500)
    assert few > 0.5 > some > many
    assert many < 0.03


def test_the_radial_basis_layer_follows_its_formula():
    layer = example("radial_basis")["RadialBasis"]([[0, 0], [3, 4]], width=5)
    assert_allclose(layer([3, 4]).data, [np.exp(-0.5), 1])
    assert [p.shape for p in layer.parameters()] == [(2, 2), (2,)]


def test_more_channels_bring_a_convolutional_net_closer_to_a_continuous_function():
    """The kernels see two inputs at a time; the function couples all three."""

    def wanted(x):
        return np.sin(3 * x[:, 0, 0] * x[:, 0, 2]) + x[:, 0, 1] ** 2

    def largest_error(channels):
        model = nn.Sequential(
            nn.Conv1d(1, channels, 2), nn.Tanh(), nn.Conv1d(channels, channels, 2), nn.Tanh(),
            nn.Flatten(), nn.Linear(channels, 1),
        )  # fmt: skip
        opt = optim.Adam(model.parameters(), lr=0.05)
        schedule = optim.CosineAnnealingLR(opt, 1000)
        for _ in range(1000):
            opt.zero_grad()
            F.mse_loss(model(grid), wanted(grid)).backward()
            opt.step()
            schedule.step()
        return abs(model(unseen)[:, 0] - wanted(unseen)).max().item()

    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 6)] * 3), -1).reshape(-1, 1, 3)
    unseen = tn.rand(2000, 1, 3).numpy()
    one, few, many = map(largest_error, (1, 3, 16))
    assert one > 0.4 > few > many
    assert many < 0.08


def test_a_machines_free_energy_sums_out_its_hidden_units():
    machine = example("boltzmann")["RBM"](nn.Layer(3, 2, "sigmoid"))
    machine.visible_bias = [0.3, -0.2, 0.5]
    v, layer = np.array([1.0, 0.0, 1.0]), machine.layer
    hidden = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    odds = np.exp(
        v @ machine.visible_bias.data + hidden @ (layer.weight.data @ v + layer.bias.data)
    )
    assert_allclose(machine.free_energy(v).data, -np.log(odds.sum()))
    assert_allclose(layer(v).data, odds @ hidden / odds.sum())  # the layer gives p(h = 1 | v)


@pytest.fixture(scope="module")
def deep_nets():
    return example("boltzmann")["main"](depth=6, epochs=10)


def test_the_error_vanishes_in_a_deep_sigmoid_net(deep_nets):
    ratio, accuracy = deep_nets["sigmoid"]
    assert ratio < 0.001 and accuracy < 0.2


@pytest.mark.parametrize("cure", ["pre-trained", "ReLU"])
def test_pretraining_and_relu_each_cure_it(deep_nets, cure):
    ratio, accuracy = deep_nets[cure]
    assert ratio > 0.05 and accuracy > 0.9


def test_a_variational_autoencoder_draws_new_bars():
    pytest.importorskip("llvmlite")
    cost, perfect = example("variational_autoencoder")["main"]()
    assert np.log(12) < cost < 6  # pixels that ignored the code would cost 16
    assert perfect > 0.5
