"""Separate two interleaved half-moons with a 2-16-16-1 net and a hinge loss.

The loss is 0 for a point that is on the right side by a margin, so only the points near the
boundary shape it. Weight decay keeps that margin wide.
"""

import argparse

from sklearn.datasets import make_moons

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


def main(steps=200, plot=None):
    """Train on 200 points, and return the accuracy on 1,000 others."""
    tn.seed(0)
    x, labels = make_moons(200, noise=0.1, random_state=0)
    model = nn.MLP(2, [16, 16, 1])
    opt = optim.SGD(model.parameters(), lr=0.2, momentum=0.9, weight_decay=2e-4)
    schedule = optim.CosineAnnealingLR(opt, steps)

    for step in range(steps):
        opt.zero_grad()
        loss = F.hinge_loss(model(x), 2 * labels - 1)  # the targets are -1 and +1
        loss.backward()
        opt.step()
        schedule.step()
        if step % 20 == 0:
            print(f"step {step:3}  loss {loss:.4f}")

    new_x, new_labels = make_moons(1000, noise=0.1, random_state=1)
    accuracy = ((model(new_x)[:, 0] > 0) == new_labels).mean().item()
    print(f"accuracy on new points: {accuracy:.1%}")
    if plot:
        tn.plot.decision_boundary(model, x, labels, threshold=0).figure.savefig(plot)
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--plot", metavar="FILE", help="save a picture of the decision boundary")
    main(**vars(parser.parse_args()))
