"""Which target rows lie where the source has none."""

import numpy as np
from scipy.special import betainc

from dre.models.rows import ROUNDING

# A region is uncovered when each source row in it would have to stand for more than this share of the target.
ONE_ROW_SHARE = 0.05
# How often chance alone may make some column look uncovered.
FALSE_ALARM = 0.01


def _chance(strays: np.ndarray | float, lonely: int, target_share: float) -> np.ndarray:
    """How likely so many strays are with no shift. By symmetry, they are as common as rows alone in the source."""
    return betainc(np.maximum(strays, 1e-9), lonely, target_share)


def unseen_levels(source: np.ndarray, target: np.ndarray, level: float, clumping: float) -> np.ndarray:
    """A mask of the target's levels that the source lacks. Where levels are many, some are new by chance alone."""
    size, share = int(np.nanmax(np.r_[source, target, 0])) + 2, len(target) / (len(source) + len(target))
    known, codes = (np.nan_to_num(side, nan=size - 1).astype(np.intp) for side in (source, target))
    seen = np.bincount(known, minlength=size)
    strays = np.bincount(codes, minlength=size) * (seen == 0) / clumping
    if lonely := int(((seen > 0) & (seen < 1.5 * clumping)).sum()):
        common = _chance(strays, 1, share) < level / lonely
        if _chance(strays[~common].sum(), lonely, share) >= level:
            return common[codes]
    return (strays > 0)[codes]


def unseen_values(
    source: np.ndarray, target: np.ndarray, weight: np.ndarray, level: float, clumping: float
) -> np.ndarray:
    """A mask of the target's numbers that lie beyond or between the source's, more often than chance explains.

    `weight` is each target row's share, and `clumping` the number of rows that count as one.
    """

    def if_many(strays: np.ndarray, together: float) -> np.ndarray:
        # A few rows can be many by their weight.
        count = max(strays.sum(), len(target) * (weight @ strays)) if strays.sum() > 2 else strays.sum()
        return strays & (_chance(count / together, 1, len(target) / (len(source) + len(target))) < level)

    missing, known = np.isnan(target), np.sort(source[~np.isnan(source)])
    if not len(known):
        return ~missing
    slack = min(ROUNDING * np.abs(known[[0, -1]]).max(), (known[-1] - known[0]) / 1000 or np.inf)
    uncovered = if_many(target < known[0] - slack, clumping) | if_many(target > known[-1] + slack, clumping)
    if len(known) == len(source):
        uncovered |= if_many(missing, 1)
    gaps = np.diff(known)
    if gaps.any():
        # A gap is picked for its width, and so needs three times the evidence.
        wide = np.flatnonzero(gaps > 3 * np.median(gaps[gaps > 0]))
        for at in wide[np.argsort(-gaps[wide])[:3]]:
            edge = min(slack, gaps[at] / 1000)
            inside = (target > known[at] + edge) & (target < known[at + 1] - edge)
            uncovered |= if_many(inside, 3 * clumping) & (weight @ inside > ONE_ROW_SHARE)
    return uncovered


def uncovered_above(score: np.ndarray, is_target: np.ndarray, clumping: float) -> float:
    """The score of a classifier, out of fold, from which on the source has next to no rows; infinite if there is none.

    This finds combinations of values that the source lacks, though it has each value alone.
    """
    values, at = np.unique(-score, return_inverse=True)
    source, target = (np.bincount(at[side], minlength=len(values)).cumsum() for side in (~is_target, is_target))
    # A small source has its rows far apart anyway, so the region must also be well beyond chance.
    excess = target / target[-1] - max(ONE_ROW_SHARE, 10 / source[-1]) * source
    least = max(ONE_ROW_SHARE, 10 * clumping / source[-1], 5 * clumping / target[-1])
    return -values[excess.argmax()] if excess.max() > least else np.inf
