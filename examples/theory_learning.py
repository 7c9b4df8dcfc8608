"""How nets learn: by descending a gradient, which the cost and the depth can each starve."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


def descend(x, y, batch, lr=0.1, epochs=15):
    """The path of the weights of a linear fit, with `batch` shuffled samples to a step."""
    v, rng = tn.Value([-2.0, 2.0]), np.random.default_rng(0)
    path = [v.numpy()]
    for _ in range(epochs):
        for rows in rng.permutation(len(x)).reshape(-1, batch):
            v.zero_grad()
            F.quadratic_cost(x[rows] @ v, y[rows]).backward()
            v.data -= lr * v.grad
            path.append(v.numpy())
    return path


def unlearn(cost, steps=300):
    """The outputs of a sigmoid neuron that starts saturated at 1, and should give 0."""
    w, b = tn.Value(2.0), tn.Value(2.0)
    opt, outputs = optim.SGD([w, b], lr=0.15), []
    for _ in range(steps):
        opt.zero_grad()
        a = (w * 1.0 + b).sigmoid()
        cost(a, 0.0).backward()
        opt.step()
        outputs.append(a.item())
    return outputs


def error_sizes(activation, init, depth=8):
    """‖δ‖ in each layer of a new net, from the input to the output."""
    net = nn.MLP(50, [50] * depth, activation, activation, init=init)
    layers = tn.backprop.verify(net, tn.randn(20, 50), tn.rand(20, 50)).engine.layers
    return [np.linalg.norm(layer.delta) for layer in layers]


def main(plot="learning.png"):
    tn.seed(0)
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4.5), layout="constrained")
    x = tn.randn(40, 2).numpy() * [1, 2]
    y = x @ [[1.0], [-1.0]] + 0.5 * tn.randn(40, 1).numpy()
    paths = {"whole batch": descend(x, y, 40), "batches of 4": descend(x, y, 4)}
    for name, path in paths.items():
        start, end = (F.quadratic_cost(x @ v, y) for v in (path[0], path[-1]))
        print(f"{name}: C falls from {start:.3f} to {end:.3f}")
    tn.plot.descent(lambda v: F.quadratic_cost(x @ v, y), paths, left).set_title("15 epochs")

    print(tn.backprop.verify(nn.MLP(2, [3, 1], "sigmoid", "sigmoid"), [1, 2], [1]), end="\n\n")

    costs = {"quadratic": F.quadratic_cost, "cross-entropy": F.binary_cross_entropy}
    outputs = {name: unlearn(cost) for name, cost in costs.items()}
    for name, values in outputs.items():
        start, end = values[0], values[50]
        print(f"{name}: in 50 steps a saturated neuron goes from {start:.3f} to {end:.3f}")
    tn.plot.history(outputs, middle)
    middle.set(title="a saturated neuron that should give 0", xlabel="step", ylabel="output")

    for activation, init in [("sigmoid", "scaled"), ("relu", "he")]:
        sizes = error_sizes(activation, init)
        print(f"{activation}: ‖δ‖ in layer 1 is {sizes[0] / sizes[-1]:.1g} of that in layer 8")
        tn.plot.gradient_sizes(sizes, right, label=f"{activation}, {init} weights")
    right.set(title="the error in a new deep net", ylabel="‖δ‖")
    figure.savefig(plot)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", default="learning.png")
    main(**vars(parser.parse_args()))
