"""From a log-ratio to a weight: hold it below a ceiling, scale it to mean 1, temper it, and cap it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dre.errors import InputError
from dre.models.losses import CERTAIN, Logistic
from dre.models.rows import Sample
from dre.ratio.cdcv import levelled

# A ceiling is set only if it gains this many nats on held-out rows.
CEILING_GAIN = 1.0


def check_limits(max_weight: float | None, relative: float) -> None:
    if max_weight is not None and not max_weight > 1:
        raise InputError(f"max_weight is {max_weight}, but weights have a mean of 1: give a number above 1.")
    if not 0 <= relative < 1:
        raise InputError(f"relative is {relative}: give a number from 0, the plain ratio, up to but not including 1.")


def ceiling(f: np.ndarray, sample: Sample) -> float:
    """The highest log-ratio that the held-out rows bear out.

    A model can be right nearly everywhere and wild at a few outlying source rows, which would then take all the weight.
    """
    loss, level = Logistic.of(sample), levelled(f[None], sample)[0]
    middle = len(f) // 2
    typical = np.argpartition(f, middle)[middle]
    shift, source = float(level[typical] - f[typical]), f[~sample.is_target]
    top = np.flatnonzero(f > np.median(source))
    tail = loss.at(top)
    heights = np.r_[np.inf, np.arange(min(source.max(), CERTAIN), np.quantile(source, 0.9), -0.25)]
    losses = np.array([tail.value(np.minimum(f[top] + shift, float(height + shift))) for height in heights])
    return float(heights[losses.argmin()]) if losses.min() < losses[0] - CEILING_GAIN else np.inf


@dataclass(frozen=True)
class Finish:
    high: float
    scale: float = 1.0
    relative: float = 0.0
    rescale: float = 1.0
    cap: float = np.inf

    @classmethod
    def fit(cls, f: np.ndarray, weight: np.ndarray, ceiling: float, relative: float, cap: float | None) -> Self:
        """The finish under which the source rows, with log-ratios `f`, have a mean of 1."""
        # Far beyond the source there is no evidence, so a prediction may pass its largest ratio only a little.
        high, weight = min(ceiling, float(f.max()) + float(np.ptp(f) > 0)), weight.astype(float)
        scale = 1 / np.average(cls(high)(f), weights=weight)
        ratio, rescale, over = cls(high, scale, relative)(f), 0.0, np.zeros(len(f), bool)
        # Capping takes weight away, and scaling it back pushes more rows over the cap.
        while not rescale or (cap and ((ratio * rescale > cap) & ~over).any()):
            over |= ratio * rescale > (cap or np.inf)
            rescale = (weight.sum() - weight[over].sum() * (cap or 0)) / (weight * ratio)[~over].sum()
        return cls(high, scale, relative, rescale, cap or np.inf)

    def __call__(self, f: np.ndarray) -> np.ndarray:
        ratio = self.scale * np.exp((f.astype(float) - self.high).clip(-2 * CERTAIN, 0))
        return np.minimum(self.rescale * ratio / (self.relative * ratio + 1 - self.relative), self.cap)
