"""The methods exactly as their papers define them, on plain arrays: no gate, no folds and no search."""

from dre.papers.exponential import direct_kl, logistic_regression, separate_densities
from dre.papers.fredholm import fire, fire_known_density

__all__ = ["direct_kl", "fire", "fire_known_density", "logistic_regression", "separate_densities"]
