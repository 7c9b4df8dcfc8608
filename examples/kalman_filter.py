"""Find how noisy a sensor is, and how jerkily its target moves, by maximum likelihood.

A Kalman filter gives the likelihood of the readings as it goes. It is one `scan`, so its gradient
compiles to two short loops, and SciPy does the rest.
"""

import numpy as np
from scipy.optimize import minimize

import tinygrad_nn as tn

MOVE = np.kron([[1, 1], [0, 0.9]], np.eye(2))  # the state is a position and a velocity in a plane
LOOK = np.eye(2, 4)  # the sensor sees the position


def simulate(jerk, noise, steps):
    def step(state, _):
        state = MOVE @ state + jerk * tn.randn(4) * [0, 0, 1, 1]
        return state, LOOK @ state + noise * tn.randn(2)

    return tn.scan(step, tn.zeros(4), length=steps)[1]


def surprise(logarithms, readings):
    """The mean negative log-likelihood, less a constant."""
    jerk, noise = tn.exp(logarithms)

    def step(belief, reading):
        mean = MOVE @ belief[0]
        cov = MOVE @ belief[1] @ MOVE.T + jerk**2 * np.diag([0, 0, 1, 1])
        error, spread = reading - LOOK @ mean, LOOK @ cov @ LOOK.T + noise**2 * np.eye(2)
        gain = np.linalg.solve(spread, LOOK @ cov).T
        cost = error @ np.linalg.solve(spread, error) + np.linalg.slogdet(spread)[1]
        return (mean + gain @ error, cov - gain @ spread @ gain.T), cost / 2

    return tn.scan(step, (tn.zeros(4), tn.eye(4)), readings)[1].mean()


def main():
    """Return the estimates of a jerk of 0.3 and a noise of 2."""
    tn.seed(0)
    readings = simulate(0.3, 2.0, steps=5000)
    found = minimize(tn.jit(tn.value_and_grad(surprise)), np.zeros(2), (readings,), jac=True)
    jerk, noise = np.exp(found.x)
    print(f"jerk {jerk:.3f}, noise {noise:.3f}, after {found.nfev} passes of the filter")
    return jerk, noise


if __name__ == "__main__":
    main()
