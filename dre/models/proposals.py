"""Which terms are worth a closer look, judged from histograms of what the model still gets wrong."""

from collections.abc import Iterator, Mapping

import numpy as np

from dre.models.rows import BINS, MAX_DEGREE, MISSING, NARROW, WIDE, Rows, Scales
from dre.models.terms import CUT_PRICE, LEVEL_PRICE, Box, Components, Condition, Levels, Product, Smooth, Term

# How many of each kind of term go forward from one screening.
LINES, CURVES, PAIRS, CUTS = 12, 4, 3, 3
MAX_CONDITIONS, MAX_LEVELS = 3, 60
# A screened gain below this many nats is what noise gives.
NOISE = 2.0


def histograms(bins: np.ndarray, descent: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """2 × columns × bins: the sums of the descent and of the curvature."""
    sums = np.empty((2, len(bins), BINS))
    descent, curvature = descent.astype(float), curvature.astype(float)
    for j, column in enumerate(bins):
        index = column.astype(np.intp)
        sums[0, j], sums[1, j] = np.bincount(index, descent, BINS), np.bincount(index, curvature, BINS)
    return sums


def _best(gains: np.ndarray, count: int, least: float = NOISE) -> list[int]:
    return [int(j) for j in np.argsort(-gains, kind="stable")[:count] if gains[j] > least]


def _cuts(scales: Scales, sums: np.ndarray) -> list[tuple[float, Condition]]:
    """The best few ways to cut the rows behind these histograms in two, with their gains."""
    numbers, discrete = scales.numbers, np.flatnonzero(scales.discrete)
    gappy = numbers[scales.share[numbers, MISSING] > 0]
    effect = (sums[0] - sums[1] * sums[0, 0].sum() / (sums[1, 0].sum() + 1))[discrete] / (sums[1, discrete] + 1)
    # Numbers are cut in their order, with missing values on either side; levels in the order of their effects.
    columns = np.r_[numbers, gappy, discrete]
    order = np.concatenate(
        [
            np.tile(np.arange(BINS), (len(numbers), 1)),
            np.tile(np.roll(np.arange(BINS), 1), (len(gappy), 1)),
            effect.argsort(axis=1, kind="stable"),
        ]
    )
    used = np.count_nonzero(sums[1], axis=1)
    prices = np.r_[
        np.minimum(CUT_PRICE, np.log(used[np.r_[numbers, gappy]].clip(2) - 1)),
        LEVEL_PRICE * (used[discrete] - 2).clip(0),
    ]
    descent, curvature = sums[:, columns[:, None], order].cumsum(axis=2)
    total, mass = descent[:, -1:], curvature[:, -1:]
    gains = (descent**2 / (curvature + 1) + (total - descent) ** 2 / (mass - curvature + 1) - total**2 / (mass + 1)) / 2
    at, net = gains.argmax(axis=1), gains.max(axis=1) - prices
    return [(net[k], Condition.of(columns[k], order[k, : at[k] + 1], prices[k])) for k in _best(net, CUTS)]


def _boxes(
    rows: Rows, descent: np.ndarray, curvature: np.ndarray, sums: np.ndarray, fitted: Mapping[Box, float]
) -> Iterator[Box]:
    """New cuts, cuts within the best cut and within the fitted boxes, and those boxes with one condition moved."""
    cuts = [cut for _, cut in _cuts(rows.scales, sums)]
    yield from map(Box.of, cuts)
    halves = [*cuts[:1], *(box.conditions[0] for box in fitted if len(box.conditions) == 1)]
    parents = [(Box.of(side), descent) for half in halves for side in (half, ~half)]
    for box, effect in fitted.items():
        if 1 < len(box.conditions) < MAX_CONDITIONS:
            parents.append((box, descent))
        without = descent + curvature * effect * box(rows)[0]
        parents += [(Box.of(*set(box.conditions) - {moved}), without) for moved in box.conditions]
    for parent, slope in parents:
        inside = np.flatnonzero(parent(rows))
        within = histograms(rows.bins.take(inside, axis=1), slope[inside], curvature[inside])
        for _, cut in _cuts(rows.scales, within)[:2]:
            yield from (Box.of(*parent.conditions, side) for side in (cut, ~cut))
        if parent.conditions:
            yield parent


def column_gains(scales: Scales, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Roughly what a curve, and what an effect for each level, would gain on each column."""
    descent, curvature = sums
    basis = scales.polynomials[1:5]
    basis = basis - (basis * curvature).sum(axis=2, keepdims=True) / (curvature.sum(axis=1, keepdims=True) + 1e-9)
    curve = ((basis * descent).sum(axis=2) ** 2 / ((basis**2 * curvature).sum(axis=2) + 1) - 1).sum(axis=0) / 2
    levels = ((descent**2 - curvature) / (curvature + 1)).sum(axis=1) / 2
    return curve * (scales.levels == 0), levels * scales.discrete


def _interactions(rows: Rows, columns: np.ndarray, descent: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """For each pair of columns, roughly what the products of their ranks and squared ranks would gain."""
    table, moments = rows.scales.polynomials[1:3], np.zeros((2 * len(columns),) * 2)
    norm = np.sqrt((table**2 * rows.scales.share).sum(axis=2))[:, columns].T.ravel() + 1e-3
    for part, block in rows.blocks():
        x = np.concatenate([table[:, j].take(block.bins[j], axis=1) for j in columns])
        moments += (x * descent[part]) @ x.T
    squares = (moments / np.outer(norm, norm)) ** 2 / (curvature.sum() + 1)
    return (squares.reshape(len(columns), 2, len(columns), 2).sum(axis=(1, 3)) - 4) / 2


def propose(
    rows: Rows, descent: np.ndarray, curvature: np.ndarray, boxes: Mapping[Box, float], importance: np.ndarray
) -> tuple[list[Term], np.ndarray]:
    """Promising terms, and each column's unexplained gain. `importance` is what each column has gained so far."""
    scales, sums = rows.scales, histograms(rows.bins, descent, curvature)
    curve, levels = column_gains(scales, sums)
    promise = importance + np.maximum(curve, levels)
    # Finer shapes can be told from noise as the rows grow.
    degree = int(np.clip(np.log2(curvature.sum() + 1) - 3.5, 4, MAX_DEGREE))
    terms: list[Term] = list(_boxes(rows, descent, curvature, sums, boxes))

    numeric = np.where(scales.levels == 0, promise, -np.inf)
    terms += [Product((j,), limit) for j in _best(numeric, LINES, -np.inf) for limit in (NARROW, WIDE)]
    for j in _best(numeric, CURVES):
        terms += [Smooth((j,), 1), Smooth((j,), min(degree + 2, MAX_DEGREE)), Product((j, j), WIDE)]
    for j in _best(np.where(scales.discrete, promise, 0), CURVES):
        common = np.argsort(-scales.share[j], kind="stable")[: min(MAX_LEVELS, np.count_nonzero(scales.share[j]))]
        terms.append(Levels((j,), tuple(common.tolist())))
    if len(scales.axes) > 1:
        spans = [(0, 1), (1, 2), (0, len(scales.axes))]
        terms += [Components(tuple(scales.continuous.tolist()), *span) for span in spans]

    ordered = np.flatnonzero(scales.levels <= 2)
    if len(ordered) > 1:
        both = np.minimum.outer(promise[ordered], promise[ordered]).clip(0)
        gains = np.triu(_interactions(rows, ordered, descent, curvature) + both / 4, 1)
        for at in _best(gains.ravel(), PAIRS, 2 * NOISE):
            pair = tuple(int(ordered[k]) for k in divmod(at, len(ordered)))
            terms += [Smooth(pair, degree), Product(pair)]
    return terms, np.maximum(curve, levels)
