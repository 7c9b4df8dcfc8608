"""Learn the law of a damped oscillator from its tracks.

A net stands for the right-hand side of dy/dt = f(y). `scan` integrates it, the gradient flows back
through every step of the solver, and `tn.jit` compiles one step of each loop.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

STEPS, DT = 60, 0.1


def track(slope, start):
    """The states after each step of the classical Runge-Kutta method."""

    def step(y, _):
        k1 = slope(y)
        k2 = slope(y + DT / 2 * k1)
        k3 = slope(y + DT / 2 * k2)
        k4 = slope(y + DT * k3)
        y = y + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return tn.scan(step, start, length=STEPS)[1]


def oscillator(y):
    return y @ np.array([[0, -1], [1, -0.3]])


def main():
    """Fit the net, and return its mean error on tracks that it has not seen."""
    tn.seed(0)
    starts, unseen = tn.randn(32, 2), 0.8 * tn.randn(8, 2)
    observed = track(oscillator, starts) + 0.02 * tn.randn(STEPS, 32, 2)
    net = nn.MLP(2, [32, 2], activation="tanh")
    opt = optim.Adam(net.parameters(), lr=0.01)

    @tn.jit
    def step():
        opt.zero_grad()
        loss = ((track(net, starts) - observed) ** 2).mean()
        loss.backward()
        opt.step()
        return loss

    for count in range(500, 2001, 500):
        print(f"step {count}: loss {step.repeat(500).item():.5f}")
        opt.lr /= 2
    error = abs(track(net, unseen) - track(oscillator, unseen)).mean().item()
    print(f"mean error on new tracks: {error:.4f}")
    return error


if __name__ == "__main__":
    main()
