"""Methods (A), (B) and (C) beside their theory: A ≤ B ≤ C when the model is right, and C best when it is wrong.

python examples/three_methods.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import integrate, special, stats

from dre import papers

METHODS = {
    "(A) densities": papers.separate_densities,
    "(B) logistic": papers.logistic_regression,
    "(C) KL": papers.direct_kl,
}
ROWS, DRAWS = 2_000, 1_000


def divergence(ratio, source, target):
    """The unnormalised KL divergence from the target to ratio × source. Each is a Gaussian's (mean, deviation)."""
    (p, s), (q, t), slope = source, target, ratio.slopes[0]
    apart = np.log(s / t) + (t**2 + (q - p) ** 2) / (2 * s**2) - 0.5
    return apart - ratio.intercept - slope * q - 1 + np.exp(ratio.intercept + slope * p + (slope * s) ** 2 / 2)


def simulate(source, target, draws=DRAWS, seed=0):
    """Each method's mean divergence."""
    rng, results = np.random.default_rng(seed), []
    for _ in range(draws):
        x, z = rng.normal(*source, ROWS), rng.normal(*target, ROWS)
        results.append([divergence(method(x, z, lambda x: x), source, target) for method in METHODS.values()])
    return np.mean(results, axis=0)


def theory(mean):
    """The limit of 2n × the divergence, from N(0, 1) to N(mean, 1)."""

    def integrand(x):
        return (x - mean / 2) ** 2 * stats.norm.pdf(x) * special.expit(mean * x - mean**2 / 2)

    spread, information = np.exp(mean**2), integrate.quad(integrand, -12, 12)[0]
    return np.array([1 + spread, 1 / information + spread - 1, (2 + mean**2) * spread])


if __name__ == "__main__":
    means, grid = [0.25, 0.5, 0.75, 1.0], np.linspace(0.1, 1.05, 30)
    right = np.array([2 * ROWS * simulate((0, 1), (mean, 1)) for mean in means])
    wrong = simulate((0, 1.5), (1, 0.5), draws=100)
    for mean, simulated in zip(means, right, strict=True):
        print(f"right model, mean {mean}: 2nJ {simulated.round(2)}, in theory {theory(mean).round(2)}")
    print(f"wrong model: J {wrong.round(3)}, in theory [1.001 0.862 0.654]")

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, other = figure.subplots(1, 2)
    for k, name in enumerate(METHODS):
        left.plot(grid, [theory(mean)[k] for mean in grid], f"C{k}", label=name)
        left.plot(means, right[:, k], f"C{k}o")
    left.set(
        title="Right model: theory (lines), simulation (dots)", xlabel="mean of the target", ylabel="2n × divergence"
    )
    left.legend()
    other.bar(list(METHODS), wrong, color=["C0", "C1", "C2"])
    other.set(title="Wrong model: N(0, 1.5²) to N(1, 0.5²)", ylabel="divergence")
    figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "three_methods.png", dpi=90)
