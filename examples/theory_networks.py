"""What a net can represent: nothing new without activations, and almost anything with them."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import regions


def collapse(first, second):
    """The one layer that does what two with no activation do."""
    layer = nn.Layer(first.nin, second.nout, None)
    layer.weight = second.weight.data @ first.weight.data
    layer.bias = second.weight.data @ first.bias.data + second.bias.data
    return layer


def staircase(f, units):
    """F(x) = Σ vᵢ σ(wx + bᵢ), close to f on [0, 1]. Unit i adds what f gains over interval i."""
    knots = np.linspace(0, 1, units + 1)
    net = nn.MLP(1, [units, 1], "sigmoid")
    hidden, output = net.layers
    hidden.weight, hidden.bias = 4 * units, -4 * units * (knots[:-1] + knots[1:]) / 2
    output.weight, output.bias = np.diff(f(knots))[None], f(0)
    return net


def wiggle(x):
    return np.sin(9 * x) * x + abs(x - 0.3)


def main(plot="networks.png"):
    tn.seed(0)
    x = tn.randn(100, 2)
    net = nn.MLP(2, [3, 1], "tanh", "tanh")
    by_neuron = x
    for layer in net.layers:
        by_neuron = tn.stack([neuron(by_neuron) for neuron in layer.neurons], axis=1)
    print(f"2-3-1 by neurons and by matrices: {abs(by_neuron - net(x)).max():.0e} apart")
    net = nn.MLP(2, [3, 1], "identity")
    print(f"two linear layers and one: {abs(collapse(*net.layers)(x) - net(x)).max():.0e} apart")

    figure, axes = plt.subplots(2, 2, figsize=(10, 9), layout="constrained")
    ax, grid = axes[0, 0], np.linspace(0, 1, 1001)[:, None]
    ax.plot(grid, wiggle(grid), "k--", label="f", zorder=3)
    ax.set(title="one hidden layer of sigmoids", xlabel="x")
    for units in (3, 10, 100):
        values = staircase(wiggle, units)(grid).numpy()
        print(f"{units:3} sigmoid units come within {abs(values - wiggle(grid)).max():.3f} of f")
        ax.plot(grid, values, label=f"{units} units")
    ax.legend()

    shapes = {
        "a circle": regions.circle((2, 2), 1.5, sides=24),
        "two triangles": regions.union([(0, 0), (2, 0), (1, 2)], [(2, 4), (4, 4), (3, 1)]),
        "an arrow": regions.polygon([(0, 0), (4, 2), (0, 4), (1.5, 2)]),
    }
    for ax, (name, net) in zip(axes.flat[1:], shapes.items(), strict=True):
        title = f"{name}: 2-{'-'.join(str(layer.nout) for layer in net.layers)} step units"
        print(title)
        tn.plot.decision_boundary(net, ax=ax, limits=[(-0.5, 4.5)] * 2)
        ax.set(title=title, aspect="equal")
        ax.get_legend().remove()
    figure.savefig(plot)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", default="networks.png")
    main(**vars(parser.parse_args()))
