"""Pre-train a deep sigmoid net, layer by layer, with restricted Boltzmann machines.

From random weights, the error shrinks at each layer on its way back to the input, and the net
hardly learns. So each hidden layer first learns, with no labels, to model the output of the
layer below. Gradient descent then works. ReLU with He's initial weights is the later, simpler
cure. The data is the handwritten digits that scikit-learn ships (E. Alpaydin and C. Kaynak).
"""

import argparse
import copy

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

BATCH = 32


class RBM(nn.Module):
    """A machine whose hidden units are the neurons of a sigmoid `layer`, with the same weights."""

    def __init__(self, layer):
        self.layer = layer
        self.visible_bias = nn.Parameter(np.zeros(layer.nin))

    def free_energy(self, v):
        """-ln p(v), up to a constant, with the hidden units summed out."""
        z = F.linear(v, self.layer.weight, self.layer.bias)
        return -(v @ self.visible_bias) - F.softplus(z).sum(-1)

    def forward(self, v):
        """Contrastive divergence: make the data likelier than its own reconstruction."""
        with tn.no_grad():
            hidden = tn.rand(len(v), self.layer.nout) < self.layer(v)
            reconstruction = F.linear(hidden, self.layer.weight.T, self.visible_bias).sigmoid()
        return (self.free_energy(v) - self.free_energy(reconstruction)).mean()


def descend(module, loss_of, samples, epochs):
    """Stochastic gradient descent, where `loss_of` takes the rows of a mini-batch."""
    opt = optim.SGD(module.parameters(), lr=0.03, momentum=0.9)
    for _ in range(epochs):
        for rows in np.array_split(tn.rand(samples).argsort().numpy(), samples // BATCH):
            opt.zero_grad()
            loss_of(rows).backward()
            opt.step()


def pretrain(model, x, epochs):
    """Train each hidden layer as a machine on the activations of the layer below."""
    for layer in model.layers[:-1]:
        machine = RBM(layer)
        descend(machine, lambda rows, machine=machine, x=x: machine(x[rows]), len(x), epochs)
        x = layer(x).numpy()


def evaluate(model, data, epochs):
    """Train on the labels. Return ‖δ‖ of the first layer over the last's, and test accuracy."""
    x, test_x, y, test_y = data
    F.cross_entropy(model(x[0]), y[0]).backward()
    first, last = (model.layers[i].bias.grad.norm() for i in (0, -1))  # by BP3, ∂C/∂b = δ
    descend(model, lambda rows: F.cross_entropy(model(x[rows]), y[rows]), len(x), epochs)
    return (first / last).item(), (model(test_x).argmax(1) == test_y).mean().item()


def main(depth=6, epochs=30):
    """Return each net's results from `evaluate`."""
    tn.seed(0)
    images, labels = load_digits(return_X_y=True)
    data = train_test_split(images / 16, labels, random_state=0)
    widths = [64] * depth + [10]
    plain = nn.MLP(64, widths, "sigmoid")
    pretrained = copy.deepcopy(plain)
    pretrain(pretrained, data[0], epochs)
    nets = {"sigmoid": plain, "pre-trained": pretrained, "ReLU": nn.MLP(64, widths, init="he")}

    results = {name: evaluate(model, data, epochs) for name, model in nets.items()}
    print(f"{'net':12}  first/last error  test accuracy")
    for name, (ratio, accuracy) in results.items():
        print(f"{name:12}  {ratio:16.5f}  {accuracy:13.1%}")
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=6, help="the number of hidden layers")
    parser.add_argument("--epochs", type=int, default=30, help="for each machine, and each net")
    main(**vars(parser.parse_args()))
