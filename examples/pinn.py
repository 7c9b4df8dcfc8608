"""Solve u'' = -pi^2 sin(pi x), u(0) = u(1) = 0, with a physics-informed net.

The net never sees the solution, sin(pi x). Its loss is how far its own second derivative is from
the equation's, so each training step takes a third derivative.
"""

import argparse

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim


def derivative(f):
    """df/dx at each point. Row i of f(x) depends on row i of x alone, so one pass finds all."""
    return tn.grad(lambda x: f(x).sum())


def main(steps=2000, eager=False):
    """Train on 64 points, and return the largest error on 1,001."""
    tn.seed(0)
    net = nn.MLP(1, [32, 32, 1], activation="tanh")
    opt = optim.Adam(net.parameters(), lr=3e-3)
    schedule = optim.CosineAnnealingLR(opt, steps)

    def u(x):
        return x * (1 - x) * net(2 * x - 1)  # 0 at both ends, whatever the net does

    def step(x):
        opt.zero_grad()
        residual = derivative(derivative(u))(x) + np.pi**2 * np.sin(np.pi * x)
        loss = (residual**2).mean()
        loss.backward()
        opt.step()
        return loss

    step = step if eager else tn.jit(step)
    points = tn.linspace(0, 1, 64)[:, None]
    for k in range(steps):
        loss = step(points)
        schedule.step()
        if k % 200 == 0:
            print(f"step {k:4}  mean square residual {loss:.2e}")

    x = tn.linspace(0, 1, 1001)[:, None]
    error = abs(u(x) - np.sin(np.pi * x)).max().item()
    print(f"largest error: {error:.1e}")
    return error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--eager", action="store_true", help="do not compile the step")
    main(**vars(parser.parse_args()))
