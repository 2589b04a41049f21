"""How much a weighted mean of dependent rows varies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from dre.folds import Sampling

LEVEL = 0.95


def effective_groups(weights: np.ndarray, sampling: Sampling) -> float:
    """How many equal, independent pieces the weighted rows are worth."""
    totals = sampling.totals(weights)
    return float(totals.sum() ** 2 / (totals**2).sum())


def weighted_mean(values: np.ndarray, weights: np.ndarray, sampling: Sampling) -> tuple[float, float]:
    """A weighted mean and its standard error, with each group as one draw. One group gives an infinite error."""
    share = weights / weights.sum()
    mean = float(share @ values)
    leverage = sampling.totals(share)
    if leverage.max() > 1 - 1e-9:
        return mean, np.inf
    # A heavy group pulls the mean to itself and so hides its own deviation; this gives it back.
    return mean, float(np.sqrt((sampling.totals(share * (values - mean)) ** 2 / (1 - leverage)).sum()))


def paired_gain(
    losses: np.ndarray, other_losses: np.ndarray, weights: np.ndarray, sampling: Sampling
) -> tuple[float, float]:
    """By how much `losses` lie below `other_losses` on the same rows, and the standard error of that gain.

    Rows where either is NaN, as `row_scores` gives without a label, are skipped.
    """
    gains = np.asarray(other_losses, float) - np.asarray(losses, float)
    known = ~np.isnan(gains)
    if not weights[known].sum() > 0:
        return 0.0, np.inf
    return weighted_mean(gains[known], weights[known], sampling.take(known))


def quantile(pieces: float) -> float:
    """How many standard errors make half an interval, when the error was measured on this many pieces."""
    return float(stats.t.ppf((1 + LEVEL) / 2, max(pieces - 1, 1)))


@dataclass(frozen=True)
class Scatter:
    """The variance of one row's residual, and the share of it that the rows of a group have in common.

    Learnt on one sample, it gives the variance of a sum over another, even one that is a single group.
    """

    variance: float
    shared: float

    @classmethod
    def of(cls, residuals: np.ndarray, weights: np.ndarray, sampling: Sampling) -> Self:
        deviations = residuals - np.average(residuals, weights=weights)
        variance = float(np.average(deviations**2, weights=weights))
        root = np.sqrt(weights)
        products = (sampling.totals(root * deviations) ** 2).sum() - (weights * deviations**2).sum()
        pairs = (sampling.totals(root) ** 2).sum() - weights.sum()
        if not variance or pairs < 1e-9 * weights.sum():
            return cls(variance, 0.0)
        return cls(variance, float(np.clip(products / pairs / variance, 0, 1)))

    def of_sum(self, coefficients: np.ndarray, sampling: Sampling) -> float:
        """The variance of the sum of each row's residual times its coefficient."""
        alone, together = (coefficients**2).sum(), (sampling.totals(coefficients) ** 2).sum()
        return float(self.variance * ((1 - self.shared) * alone + self.shared * together))


@dataclass(frozen=True)
class Noise:
    """What is known of the error of an estimate.

    Attributes:
        variance: Its variance.
        pieces: From how many independent pieces that was measured.
        skew: The skewness of the error. A sample that lacks its share of rare large values also looks too steady.
        least: The least half-width. Rows that were all right, say, show no variance but prove no perfection.
    """

    variance: float
    pieces: float
    skew: float = 0.0
    least: float = 0.0

    @property
    def cautious_variance(self) -> float:
        """The variance, or more if the least half-width calls for it."""
        return max(self.variance, (self.least / quantile(np.inf)) ** 2)

    def around(self, value: float) -> tuple[float, float]:
        """The interval of an estimate, stretched towards the long tail as in Johnson's t-test."""
        z = quantile(self.pieces)
        lean = self.skew * (2 * quantile(np.inf) ** 2 + 1) / 6
        below, above = (max((z + max(side, 0)) * np.sqrt(self.variance), self.least) for side in (-lean, lean))
        return value - below, value + above


def skewness(terms: np.ndarray, sampling: Sampling) -> float:
    """The skewness of a sum of these terms, each of mean 0."""
    totals = sampling.totals(terms)
    size = np.sqrt(totals @ totals)
    return float(((totals / size) ** 3).sum()) if size else 0.0


def beyond_noise(gap: float, variance: float) -> float:
    """What is left of a gap once the part that noise of this variance explains is taken off."""
    return gap * max(1 - variance / gap**2, 0) if gap else 0.0
