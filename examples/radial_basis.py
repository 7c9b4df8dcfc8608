"""How to write a layer: a radial-basis net, which fits a curve with a sum of bumps.

Each unit gives exp(-|x - c|^2 / 2s^2), a bump of width s round its centre c, and a linear layer
adds the bumps up. With enough units, the sum comes as close as you like to any continuous
function on the unit cube. The run shows the largest error falling as units are added.
"""

import argparse

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


# 1. A layer is a subclass of nn.Module.
class RadialBasis(nn.Module):
    """A bump round each row of `centres`."""

    def __init__(self, centres, width):
        # 2. Whatever should be trained is an nn.Parameter in an attribute. That is all it takes
        #    for parameters(), state_dict() and tn.save to find it.
        self.centres = nn.Parameter(centres)
        # A width must stay above 0, so it is its logarithm that is trained.
        self.log_widths = nn.Parameter(np.full(len(centres), np.log(width)))

    # 3. forward is ordinary array code, with one sample per row. There is no backward to write.
    def forward(self, x):
        x = tn.Tensor(x, dtype=self.centres.dtype)  # take lists and arrays too
        offsets = x[..., None, :] - self.centres  # (samples, units, inputs)
        return tn.exp(-0.5 * (offsets**2).sum(-1) * tn.exp(-2 * self.log_widths))

    # 4. Optionally, say what print(model) shows.
    def extra_repr(self):
        units, inputs = self.centres.shape
        return f"{inputs}, {units}"


def curve(x):
    """The function to fit: waves that speed up, with a corner at 0.3."""
    return np.sin(14 * x**2) + abs(x - 0.3)


def fit(units, steps):
    """A net of `units` bumps, trained on `curve`."""
    # 5. The new layer mixes with the built-in ones.
    bumps = RadialBasis(np.linspace(0, 1, units)[:, None], width=1 / units)
    model = nn.Sequential(bumps, nn.Linear(units, 1))
    # The centres are 1 / units apart, so they take smaller steps than the heights do.
    groups = [
        {"params": [bumps.centres], "lr": 0.02 / units},
        {"params": [bumps.log_widths, *model[1].parameters()]},
    ]
    opt = optim.Adam(groups, lr=0.05)
    schedule = optim.CosineAnnealingLR(opt, steps)
    x = np.linspace(0, 1, 200)[:, None]
    y = curve(x)
    for _ in range(steps):
        opt.zero_grad()
        F.mse_loss(model(x), y).backward()
        opt.step()
        schedule.step()
    return model


def main(units=(3, 10, 40), steps=1000):
    """Return the largest error on [0, 1] for each number of units."""
    tn.seed(0)
    x = np.linspace(0, 1, 2001)[:, None]  # mostly between the training points
    errors = []
    for count in units:
        model = fit(count, steps)
        errors.append(abs(model(x) - curve(x)).max().item())
        print(f"{count:3} units: largest error {errors[-1]:.4f}")
    print(model.summary())
    return errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, nargs="+", default=[3, 10, 40])
    parser.add_argument("--steps", type=int, default=1000)
    main(**vars(parser.parse_args()))
