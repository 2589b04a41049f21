"""Setting aside the target rows that no weights can reach, so that the ratio is fitted to the rest."""

from dataclasses import dataclass, replace

import numpy as np

from dre.ratio.folded import Folded
from dre.ratio.model import Encoder
from dre.shift.coverage import FALSE_ALARM, uncovered_above, unseen_levels, unseen_values
from dre.threads import in_parallel

# With this share of the target uncovered, weights would speak for a remnant of it.
NO_OVERLAP = 0.9
# Fewer uncovered rows than this are the ordinary tail of a shift, and still tell its slope.
HARMLESS_SHARE = 0.02
# One fold is held out, one stops the boosting, and one must be left to learn from.
LEAST_FOLDS = 3


@dataclass(frozen=True)
class Overlap:
    """Which rows of `whole` are uncovered, and which are `kept` for the fit.

    Attributes:
        whole: All the rows, with the surveys of the kept ones.
        by_column: The share of the target that each column alone leaves uncovered.
        folded: The kept rows, surveyed. It is None when there is no overlap.
    """

    whole: Folded
    uncovered: np.ndarray
    kept: np.ndarray
    by_column: dict[str, float]
    folded: Folded | None

    @property
    def share(self) -> float:
        return float(self.whole.sample.sides[1] @ self.uncovered)


def find_overlap(whole: Folded, values: np.ndarray, encoder: Encoder) -> Overlap:
    """First each column alone, then the combinations that a classifier finds. `values` are the rows, unscaled."""
    is_target, counts = whole.sample.is_target, whole.sample.weight > 0
    source, target = np.flatnonzero(~is_target & counts), np.flatnonzero(is_target)
    weight, level = whole.sample.sides[1][target], FALSE_ALARM / len(values)

    def check(j: int) -> np.ndarray:
        column = values[encoder.order[j]]
        if encoder.scales.levels[j]:
            return unseen_levels(column[source], column[target], level, whole.clumping[j])
        return unseen_values(column[source], column[target], weight, level, whole.clumping[j])

    masks, uncovered = in_parallel(check, range(len(values))), np.zeros(len(is_target), bool)
    uncovered[target] = np.logical_or.reduce(masks)
    by_column = {name: float(weight @ mask) for name, mask in zip(encoder.names, masks, strict=True)}
    overlap = _without(whole, uncovered, by_column)
    if folded := overlap.folded:
        importance = np.sum([survey.importance for survey in folded.surveys], axis=0)
        clumping = np.average(whole.clumping, weights=importance + 1e-9)
        score, counts = overlap.whole.survey_scores(), counts & overlap.kept
        cut = uncovered_above(score[counts], is_target[counts], clumping)
        if np.isfinite(cut):
            uncovered = uncovered | (is_target & (score >= cut))
            return _without(overlap.whole, uncovered, by_column)
    return overlap


def _without(whole: Folded, uncovered: np.ndarray, by_column: dict[str, float]) -> Overlap:
    target = whole.sample.sides[1]
    share = target @ uncovered
    kept = ~uncovered | (share <= HARMLESS_SHARE)
    if share >= NO_OVERLAP or len(np.unique(whole.fold[kept & (target > 0)])) < LEAST_FOLDS:
        return Overlap(whole, uncovered, kept, by_column, None)
    folded = (whole if kept.all() else whole.take(np.flatnonzero(kept))).surveyed()
    # Surveys that have seen the uncovered rows know best which columns set them apart.
    return Overlap(replace(whole, surveys=whole.surveys or folded.surveys), uncovered, kept, by_column, folded)
