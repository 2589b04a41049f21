"""Setting aside the target rows that no weights can reach, so that the ratio is fitted to the rest."""

from dataclasses import dataclass, replace

import numpy as np

from dre.features import Schema
from dre.ratio.folded import Folded
from dre.shift.coverage import uncovered_above, uncovered_in_column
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


def find_overlap(whole: Folded, values: np.ndarray, schema: Schema) -> Overlap:
    """First each column alone, then the combinations that a classifier finds. `values` are the rows, unscaled."""
    is_target, columns = whole.sample.is_target, schema.of("ratio")
    source, target = ~is_target & (whole.sample.weight > 0), np.flatnonzero(is_target)

    def check(j: int) -> np.ndarray:
        category = columns[j].kind == "category"
        return uncovered_in_column(values[j][source], values[j][target], category=category, columns=len(columns))

    masks, uncovered = in_parallel(check, range(len(columns))), np.zeros(len(is_target), bool)
    uncovered[target] = np.logical_or.reduce(masks)
    weight = whole.sample.sides[1][target]
    overlap = _without(whole, uncovered, {c.name: float(weight @ mask) for c, mask in zip(columns, masks, strict=True)})
    if folded := overlap.folded:
        cut = uncovered_above(folded.survey_scores(len(folded.searched)), folded.searched.is_target)
        if np.isfinite(cut):
            uncovered = uncovered | (is_target & (overlap.whole.survey_scores() >= cut))
            return _without(overlap.whole, uncovered, overlap.by_column)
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
