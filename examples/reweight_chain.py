"""Correct the draws of a badly mixed MCMC chain with FIRE, given the density that the chain aims at.

python examples/reweight_chain.py
"""

import numpy as np
from scipy import stats

from dre import papers

TRUE_SHARE = 0.7


def density(x):
    """Two modes, between which small steps seldom cross."""
    return (1 - TRUE_SHARE) * stats.norm.pdf(x, -2, 0.6) + TRUE_SHARE * stats.norm.pdf(x, 2, 0.6)


def metropolis(steps, seed):
    rng, x, draws = np.random.default_rng(seed), -2.0, []
    for step, luck in zip(rng.normal(0, 0.6, steps), rng.random(steps), strict=True):
        x = x + step if luck * density(x) < density(x + step) else x
        draws.append(x)
    return np.array(draws)


def right_mode_shares(seed):
    """The share of the right-hand mode among the raw draws, and among the weighted ones."""
    draws = metropolis(4_000, seed)
    weights = papers.fire_known_density(draws, density, width=0.15, penalty=1e-5, rkhs_width=1.5)(draws)
    return np.mean(draws > 0), np.average(draws > 0, weights=weights)


if __name__ == "__main__":
    print(f"The right-hand mode holds {TRUE_SHARE:.0%} of the density.")
    for seed in range(5):
        print("chain {}: {:.0%} of the draws, {:.0%} once weighted".format(seed, *right_mode_shares(seed)))
