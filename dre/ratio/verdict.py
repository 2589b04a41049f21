"""From the overlap and the two-sample test to a verdict in words."""

import numpy as np
import pandas as pd

from dre.features import Schema
from dre.models.stepwise import Stepwise
from dre.models.terms import Components
from dre.ratio.folded import JUDGING_ROWS
from dre.ratio.model import Encoder
from dre.ratio.overlap import Overlap
from dre.shift.diagnosis import Diagnosis, Verdict, listing
from dre.shift.trust import imbalance
from dre.shift.two_sample import LEVEL, compare_samples

# A column drives the shift if it explains this share of what the leading columns do, or leaves this share uncovered.
DRIVING_SHARE = 0.05
# A smaller uncovered share is reported as a figure, but gets no sentence.
NOTABLE_SHARE = 0.02


def set_aside(schema: Schema) -> dict[str, str]:
    return {column.name: column.reason for column in schema.columns if column.use in ("none", "model")}


def diagnose(encoder: Encoder, overlap: Overlap, source: np.ndarray, target: np.ndarray) -> Diagnosis:
    """`source` and `target` are the shares of each column's bins."""
    whole, gaps = overlap.whole, pd.Series(imbalance(source, target, encoder.scales.levels > 0), encoder.names)
    outside = _ranked(pd.Series(overlap.by_column))
    outside = outside[outside >= max(NOTABLE_SHARE, outside.iloc[0] / 10)]
    gains = _ranked(sum((survey.importance for survey in whole.surveys), 0 * gaps))
    leading = list(gains.index[gains > DRIVING_SHARE * gains.iloc[:3].sum()])

    where = listing(list(outside.index)) or (leading and f"{listing(leading)} taken together") or "several columns"
    uncovered = f"{overlap.share:.0%} of the target lies where the source has no rows, in {where}."
    verdict: Verdict = "no-overlap"
    p_value, drivers, notes = 0.0, list(outside.index) or leading, []
    reason = (
        f"{uncovered} No weights can mend that: check how those columns are filled, leave them out, "
        "or label rows like the target's."
    )
    if overlap.folded:
        judged, score = slice(JUDGING_ROWS), whole.survey_scores(JUDGING_ROWS)
        p_value, moved = compare_samples(
            whole.sample.head(JUDGING_ROWS), whole.group[judged], whole.fold[judged], score
        )
        p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
        verdict, drivers = "no-shift", []
        reason = f"The source and the target cannot be told apart ({p}), so no row is reweighted."
        if p_value < LEVEL:
            # A dense term spreads some credit over bystanders, so a driver must also stand out by itself.
            own = np.array(encoder.names)[moved | _in_most_surveys(whole.surveys)]
            found = [*outside.index[outside > DRIVING_SHARE], *(name for name in leading if name in own)] or _ranked(
                gaps[moved]
            ).index[:5]
            verdict, drivers = "shift", list(dict.fromkeys(found))
            reason = f"The target differs from the source ({p}){f', mostly in {listing(drivers)}' if drivers else ''}."
        if overlap.share >= NOTABLE_SHARE:
            notes.append(f"{uncovered} Weights speak only for the rest.")
    balance = pd.DataFrame({"before": _ranked(gaps), "after": np.nan}).rename_axis("column")
    aside = set_aside(encoder.schema)
    return Diagnosis(verdict, reason, p_value, overlap.share, tuple(drivers), aside, balance, tuple(notes))


def _in_most_surveys(surveys: tuple[Stepwise, ...]) -> np.ndarray:
    """A mask of the columns that most folds give a term of their own."""
    votes = np.zeros(len(surveys[0].importance))
    for survey in surveys:
        votes[[j for term in survey.terms if not isinstance(term, Components) for j in term.columns]] += 1
    return votes > len(surveys) / 2


def _ranked(values: pd.Series) -> pd.Series:
    return values.sort_values(ascending=False, kind="stable")
