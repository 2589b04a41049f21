"""Which target rows lie where the source has none."""

import numpy as np
from scipy.special import bdtrc

# A region is uncovered when each source row in it would have to stand for more than this share of the target.
ONE_ROW_SHARE = 0.05
# How often chance alone may make some column look uncovered.
FALSE_ALARM = 0.01


def uncovered_in_column(source: np.ndarray, target: np.ndarray, *, category: bool, columns: int) -> np.ndarray:
    """A mask of the target's values that the source lacks, where they are too many to be chance."""

    def beyond_chance(count: int, lonely: int) -> bool:
        # By symmetry, strays from the target should be about as common as rows that are alone in the source.
        chance = len(target) / (len(source) + len(target))
        return count > 0 and bdtrc(count - 1, count + lonely - 1, chance) < FALSE_ALARM / columns

    missing, known = np.isnan(target), np.sort(source[~np.isnan(source)])
    if not len(known):
        return ~missing
    uncovered = missing & (len(known) == len(source) and (category or beyond_chance(int(missing.sum()), 1)))
    if category:
        counts = np.bincount(known.astype(np.intp), minlength=int(np.nanmax(target, initial=0)) + 1)
        unseen = ~missing & (counts[np.nan_to_num(target).astype(np.intp)] == 0)
        lonely = int((counts == 1).sum())
        return uncovered | (unseen & (not lonely or beyond_chance(int(unseen.sum()), lonely)))

    for outside in (target < known[0], target > known[-1]):
        uncovered |= outside & beyond_chance(int(outside.sum()), 1)
    gaps = np.diff(known)
    if gaps.any():
        # Only the widest gaps count, so that a source that was merely rounded has none.
        wide = np.flatnonzero(gaps > 3 * np.median(gaps[gaps > 0]))
        for at in wide[np.argsort(-gaps[wide])[:3]]:
            inside = (target > known[at]) & (target < known[at + 1])
            uncovered |= inside & (inside.mean() > ONE_ROW_SHARE and beyond_chance(int(inside.sum()) // 3, 1))
    return uncovered


def uncovered_above(score: np.ndarray, is_target: np.ndarray) -> float:
    """The score of a classifier, out of fold, from which on the source has next to no rows; infinite if there is none.

    This finds combinations of values that the source lacks, though it has each value alone.
    """
    values, at = np.unique(-score, return_inverse=True)
    source, target = (np.bincount(at[side], minlength=len(values)).cumsum() for side in (~is_target, is_target))
    # A small source has its rows far apart anyway, so the region must also be well beyond chance.
    excess = target / target[-1] - max(ONE_ROW_SHARE, 10 / source[-1]) * source
    best = excess.argmax()
    return -values[best] if excess[best] > max(ONE_ROW_SHARE, 10 / source[-1], 5 / target[-1]) else np.inf
