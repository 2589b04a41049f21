"""Which terms are worth a closer look. Each function proposes one kind, from what the fit still gets wrong."""

from collections.abc import Callable, Iterator

import numpy as np

from dre.models.cuts import NOISE, best, boxes
from dre.models.residuals import Residuals
from dre.models.rows import MAX_DEGREE, NARROW, WIDE
from dre.models.terms import Components, Levels, Product, Smooth, Term

# From the residuals, and how much each column has gained or promises to gain.
Proposer = Callable[[Residuals, np.ndarray], Iterator[Term]]

# How many columns, or pairs of columns, each kind of term is tried on in one round.
LINES, CURVES, PAIRS = 12, 4, 3
# Pairs are screened among this many columns, and a category gives this many levels an effect.
PAIRED, MAX_LEVELS = 60, 60


def _degree(left: Residuals) -> int:
    """Finer shapes can be told from noise as the rows grow."""
    return int(np.clip(np.log2(left.curvature.sum() + 1) - 3.5, 4, MAX_DEGREE))


def lines(left: Residuals, promise: np.ndarray) -> Iterator[Term]:
    for j in best(np.where(left.rows.scales.levels == 0, promise, -np.inf), LINES, -np.inf):
        yield from (Product((j,), NARROW), Product((j,), WIDE), Smooth((j,), 1))


def components(left: Residuals, promise: np.ndarray) -> Iterator[Term]:
    scales = left.rows.scales
    if len(scales.axes) > 1:
        for span in ((0, 1), (1, 2), (0, len(scales.axes))):
            yield Components(tuple(scales.continuous.tolist()), *span)


def curves(left: Residuals, promise: np.ndarray) -> Iterator[Term]:
    scales = left.rows.scales
    for j in best(promise * (scales.levels == 0), CURVES):
        yield from (Smooth((j,), min(_degree(left) + 2, MAX_DEGREE)), Product((j, j), WIDE))
    for j in best(promise * scales.discrete, CURVES):
        yield Levels((j,), tuple(best(scales.share[j], MAX_LEVELS, 0)))


def surfaces(left: Residuals, promise: np.ndarray) -> Iterator[Term]:
    columns = np.sort(best(np.where(left.rows.scales.levels <= 2, promise, -np.inf), PAIRED, -np.inf))
    if len(columns) > 1:
        gains = left.pair_gains(columns) + np.minimum.outer(promise[columns], promise[columns]).clip(0) / 4
        for at in best(np.triu(gains, 1).ravel(), PAIRS, 2 * NOISE):
            pair = tuple(int(columns[k]) for k in divmod(at, len(columns)))
            yield from (Smooth(pair, _degree(left)), Product(pair))


def segments(left: Residuals, promise: np.ndarray) -> Iterator[Term]:
    return boxes(left)


EVERY_KIND = (segments, lines, components, curves, surfaces)
