"""Find wrong labels by the size of each sample's own gradient.

`backward()` gives only the sum over a batch. `vmap` of `grad` keeps the samples apart, in one
pass. A sample that contradicts its neighbours still pulls hard on a trained net.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


def loss(model, x, label):
    return F.cross_entropy(model(x), label)


def main():
    """Train on three clusters with five wrong labels. Return the suspects, and the wrong ones."""
    tn.seed(0)
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    x = np.array([[0, 2], [-2, -1], [2, -1]])[labels] + rng.normal(0, 0.5, (300, 2))
    flipped = sorted(rng.choice(300, 5, replace=False).tolist())
    labels[flipped] = (labels[flipped] + 1) % 3

    model = nn.MLP(2, [16, 3], activation="tanh")
    opt = optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        opt.zero_grad()
        loss(model, x, labels).backward()
        opt.step()

    # Every sample shares the model. Each gradient gets a first axis of length 300.
    with tn.no_grad():
        grads = tn.vmap(tn.grad(loss), in_axes=(None, 0, 0))(model, x, labels)
    sizes = tn.sqrt(sum((g**2).reshape(300, -1).sum(1) for g in grads.values()))
    suspects = sorted(sizes.argsort()[-5:].tolist())
    print(f"largest gradients: samples {suspects}\nwrong labels:      samples {flipped}")
    return suspects, flipped


if __name__ == "__main__":
    main()
