"""Hamiltonian Monte Carlo on a hierarchical count model, with each transition compiled.

Each of 12 sites has its own rate, and the logarithms of the rates come from one normal
distribution. The run infers that distribution, and every rate, from 5 counts at each site.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import stats

SITES, VISITS, MEAN, SPREAD = 12, 5, 2.0, 0.7
LEAPS, STEP = 10, 0.05


def simulate(seed=0):
    """Counts of shape (visits, sites)."""
    rng = np.random.default_rng(seed)
    return rng.poisson(np.exp(rng.normal(MEAN, SPREAD, SITES)), (VISITS, SITES))


def log_posterior(position, counts):
    mean, log_spread, log_rates = position[0], position[1], position[2:]
    spread = log_spread.exp()
    # The last term is the Jacobian of sampling log(spread), which has no bound, for spread.
    prior = stats.norm.logpdf(mean, 0, 5) + stats.gamma.logpdf(spread, 2) + log_spread
    sites = stats.norm.logpdf(log_rates, mean, spread).sum()
    return prior + sites + stats.poisson.logpmf(counts, log_rates.exp()).sum()


height_and_slope = tn.value_and_grad(log_posterior)


@tn.jit
def transition(start, counts):
    """The chain's next position, and whether that is a new one."""
    position, momentum = start, tn.randn(start.shape)
    step = STEP * (0.5 + tn.rand())  # a fixed length could fall in step with an oscillation
    height, slope = height_and_slope(position, counts)
    energy = (momentum**2).sum() / 2 - height
    for _ in range(LEAPS):
        momentum = momentum + step / 2 * slope
        position = position + step * momentum
        height, slope = height_and_slope(position, counts)
        momentum = momentum + step / 2 * slope
    # Metropolis's test. A path that diverged to NaN fails it.
    accepted = tn.rand().log() < energy - ((momentum**2).sum() / 2 - height)
    return tn.where(accepted, position, start), accepted


def main(draws=4000, warmup=500):
    tn.seed(0)
    counts = simulate()
    position = tn.Tensor(np.r_[0, 0, np.log1p(counts.mean(0))])
    chain, moves = [], []
    for _ in range(warmup + draws):
        position, accepted = transition(position, counts)
        chain.append(position.numpy())
        moves.append(accepted.item())
    samples, acceptance = np.array(chain[warmup:]), np.mean(moves[warmup:])
    mean, spread = samples[:, 0], np.exp(samples[:, 1])
    print(f"accepted {acceptance:.0%} of {draws} proposals")
    print(f"mean    {mean.mean():.2f} ± {mean.std():.2f}, simulated with {MEAN}")
    print(f"spread  {spread.mean():.2f} ± {spread.std():.2f}, simulated with {SPREAD}")
    return samples, acceptance


if __name__ == "__main__":
    main()
