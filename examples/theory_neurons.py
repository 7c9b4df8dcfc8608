"""Single neurons: what a perceptron can learn, and what each activation does to a gradient."""

import argparse
import warnings

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
GATES = {"AND": [0, 0, 0, 1], "XOR": [0, 1, 1, 0]}


def xor_net():
    """Two layers of perceptrons: XOR is OR and not AND."""
    net = nn.MLP(2, [2, 1], nn.Perceptron.threshold, nn.Perceptron.threshold)
    net.layers[0].weight, net.layers[0].bias = [[1, 1], [1, 1]], [-0.5, -1.5]
    net.layers[1].weight, net.layers[1].bias = [[1, -1]], [-0.5]
    return net


def active_share(activation, shift=0):
    """The share of a new layer's units that pass a gradient, with `shift` added to the biases."""
    z = nn.Layer(100, 100, None)(tn.randn(100, 100)) + shift
    nn.functional.ACTIVATIONS[activation](z).sum().backward()
    return (z.grad != 0).mean().item()


def main(plot="neurons.png"):
    tn.seed(0)
    figure, axes = plt.subplots(3, 3, figsize=(12, 10), layout="constrained")
    for ax, (gate, labels) in zip(axes[0], GATES.items(), strict=False):
        perceptron = nn.Perceptron(2)
        with warnings.catch_warnings(action="ignore"):  # XOR is meant to fail
            result = perceptron.fit(CORNERS, labels)
        outcome = "converged" if result else "did not converge"
        print(f"{gate}: one perceptron {outcome}; updates in each epoch: {result.mistakes}")
        tn.plot.decision_boundary(perceptron, CORNERS, labels, ax).set_title(f"{gate}: {outcome}")
    print("XOR: two layers give", xor_net()(CORNERS).ravel().tolist())
    tn.plot.decision_boundary(xor_net(), CORNERS, GATES["XOR"], axes[0, 2])
    axes[0, 2].set_title("XOR: two layers")

    smooth = nn.Neuron(2, "sigmoid")
    before = smooth([1, 1]).item()
    smooth.weight.data += [0.01, 0]
    print(f"0.01 more on a weight moves a sigmoid neuron by {smooth([1, 1]).item() - before:.4f}")

    names = ["step", "sigmoid", "tanh", "relu", "leaky_relu", "identity"]
    for ax, name in zip(axes[1:].flat, names, strict=True):
        far = tn.grad(nn.functional.ACTIVATIONS[name])(10.0)
        new, pushed = active_share(name), active_share(name, shift=-6)
        print(f"{name:10}  φ'(10) = {far:<6.1g} active: {new:4.0%}, or {pushed:4.0%} at bias -6")
        tn.plot.activation(name, ax, limits=(-3, 3))
    figure.savefig(plot)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", default="neurons.png")
    main(**vars(parser.parse_args()))
