"""Proposing segments: the best ways to cut rows in two, and the boxes that such cuts make."""

from collections.abc import Iterator

import numpy as np

from dre.models.residuals import Residuals
from dre.models.rows import BINS, MISSING, Scales
from dre.models.terms import Box, Condition, Term

MAX_CONDITIONS = 3
# The price in nats of choosing where to cut a number, and of choosing a side for one level.
CUT_PRICE, LEVEL_PRICE = 2.0, 0.6
# A screened gain below this many nats is what noise gives.
NOISE = 2.0


def best(gains: np.ndarray, count: int, least: float = NOISE) -> list[int]:
    return [int(j) for j in np.argsort(-gains, kind="stable")[:count] if gains[j] > least]


def best_cuts(scales: Scales, sums: np.ndarray, count: int) -> list[Condition]:
    """The best ways to cut the rows behind these histograms in two."""
    used = np.count_nonzero(sums[1], axis=1)
    numbers, discrete = np.flatnonzero((scales.levels == 0) & (used > 1)), np.flatnonzero(scales.discrete & (used > 2))
    numbers = np.union1d(numbers, np.flatnonzero(used == 2))
    gappy = numbers[scales.share[numbers, MISSING] > 0]
    descent, curvature = sums[:, discrete]
    effect = descent / (curvature + 1) - descent.sum(axis=1, keepdims=True) / (curvature.sum(axis=1, keepdims=True) + 1)
    # Numbers are cut in their order, with missing values on either side; levels in the order of their effects.
    columns, natural = np.concatenate([numbers, gappy, discrete]), np.arange(BINS)
    orders = [np.tile(natural, (len(numbers), 1)), np.tile(natural - 1, (len(gappy), 1)) % BINS]
    order = np.concatenate([*orders, np.where(curvature > 0, effect, 0).argsort(axis=1, kind="stable")])
    prices = np.minimum(CUT_PRICE, np.log(used[columns] - 1))
    prices[len(columns) - len(discrete) :] = LEVEL_PRICE * (used[discrete] - 1)

    descent, curvature = sums[:, columns[:, None], order].cumsum(axis=2)
    total, mass = descent[:, -1:], curvature[:, -1:]
    gains = descent**2 / (curvature + 1) + (total - descent) ** 2 / (mass - curvature + 1) - total**2 / (mass + 1)
    at, net = gains.argmax(axis=1), gains.max(axis=1) / 2 - prices
    return [Condition.of(columns[k], order[k, : at[k] + 1], prices[k]) for k in best(net, count)]


def boxes(left: Residuals) -> Iterator[Term]:
    """New cuts; cuts within the best cuts and the fitted boxes; and cuts that could replace a fitted term."""
    scales, fitted = left.rows.scales, [term for term in left.effects if isinstance(term, Box)]
    cuts = best_cuts(scales, left.sums, 3)
    yield from map(Box.of, cuts)
    halves = [(cut, left) for cut in cuts[:1]] + [(b.conditions[0], left) for b in fitted if len(b.conditions) == 1]
    for term in left.effects:
        if len(term.columns) <= 2 and not isinstance(term, Box):
            without = left.without(term)
            cuts = best_cuts(scales, without.histograms(columns=term.columns), 1)
            yield from map(Box.of, cuts)
            halves += [(cut, without) for cut in cuts if len(term.columns) == 2]

    parents = [(Box.of(side), residuals) for half, residuals in halves for side in (half, ~half)]
    for box in fitted:
        parents += [(box, left)] * (1 < len(box.conditions) < MAX_CONDITIONS)
        parents += [(Box.of(*set(box.conditions) - {moved}), left.without(box)) for moved in box.conditions]
    for parent, residuals in parents:
        for cut in best_cuts(scales, residuals.histograms(np.flatnonzero(parent(left.rows))), 2):
            yield from (Box.of(*parent.conditions, side) for side in (cut, ~cut))
        if parent.conditions:
            yield parent
