"""Gaussian-process regression, with the kernel and the noise fitted by maximum likelihood.

The data is sin(x) plus noise of size 0.1. The gradient flows through a Cholesky factor.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import optim


def kernel(a, b, height, width):
    return height**2 * np.exp(-0.5 * ((a[:, None] - b) / width) ** 2)


def factor(x, height, width, noise):
    return np.linalg.cholesky(kernel(x, x, height, width) + noise**2 * np.eye(len(x)))


def surprise(x, y, *settings):
    """Minus the log marginal likelihood, up to a constant."""
    lower = factor(x, *settings)
    whitened = tn.linalg.solve_triangular(lower, y, lower=True)
    return whitened @ whitened / 2 + np.log(np.diag(lower)).sum()


def predict(points, x, y, height, width, noise):
    """The mean and the standard deviation of the function at `points`."""
    between = kernel(x, points, height, width)
    weights = tn.linalg.cho_solve((factor(x, height, width, noise), True), between)
    return y @ weights, np.sqrt(height**2 - (between * weights).sum(0))


def main():
    """Fit 80 points. Return the noise found, and the errors and their predicted sizes."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-5, 5, 80)
    y = np.sin(x) + rng.normal(0, 0.1, 80)

    logs = tn.zeros(3, requires_grad=True)  # of the height, the width and the noise
    opt = optim.Adam([logs], lr=0.1)
    for _ in range(200):
        opt.zero_grad()
        surprise(x, y, *np.exp(logs)).backward()
        opt.step()

    height, width, noise = np.exp(logs.detach())
    points = np.linspace(-5, 5, 200)
    mean, deviation = predict(points, x, y, height, width, noise)
    errors = abs(mean - np.sin(points))
    print(f"height {height:.2f}  width {width:.2f}  noise {noise:.3f}")
    print(f"mean error {errors.mean():.3f}, with a predicted deviation of {deviation.mean():.3f}")
    return noise.item(), errors.numpy(), deviation.numpy()


if __name__ == "__main__":
    main()
