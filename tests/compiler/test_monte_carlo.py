"""The Hamiltonian Monte Carlo example, against the same posterior by quadrature."""

import runpy
from pathlib import Path

import numpy as np
from scipy import stats


def test_the_chain_has_the_posteriors_moments():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/hamiltonian_monte_carlo.py"))
    samples, acceptance = example["main"]()
    assert 0.7 < acceptance < 1

    # Given the mean and the spread, the sites are independent, so each rate integrates out alone.
    mean, spread = np.meshgrid(np.linspace(0, 4, 80), np.linspace(0.1, 2.5, 80))
    log_rate = np.linspace(-2, 6, 400)
    likelihood = stats.poisson.pmf(example["simulate"]()[..., None], np.exp(log_rate)).prod(0)
    weight = (stats.norm.pdf(log_rate, mean[..., None], spread[..., None]) @ likelihood.T).prod(-1)
    weight *= stats.norm.pdf(mean, 0, 5) * stats.gamma.pdf(spread, 2)
    for drawn, grid in [(samples[:, 0], mean), (np.exp(samples[:, 1]), spread)]:
        centre = np.average(grid, weights=weight)
        deviation = np.sqrt(np.average((grid - centre) ** 2, weights=weight))
        assert abs(drawn.mean() - centre) < 0.1 * deviation
        assert abs(drawn.std() / deviation - 1) < 0.1
