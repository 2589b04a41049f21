"""From the test and the coverage to a verdict in words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dre.features import Schema
from dre.ratio.folded import JUDGING_ROWS, Folded
from dre.ratio.model import Encoder
from dre.shift.diagnosis import Diagnosis, Verdict, listing
from dre.shift.trust import imbalance
from dre.shift.two_sample import LEVEL, compare_samples

# With this share of the target uncovered, weights would speak for a remnant of it.
NO_OVERLAP = 0.9
# A column drives the shift if it explains this share of what all columns do; uncovered rows are named from this share.
DRIVING_SHARE, NOTABLE_SHARE = 0.05, 0.01


def set_aside(schema: Schema) -> dict[str, str]:
    return {column.name: column.reason for column in schema.columns if column.use in ("none", "model")}


def aside_text(schema: Schema) -> str:
    return " ".join(f"{name!r}: {reason}." for name, reason in list(set_aside(schema).items())[:10])


def diagnose(
    encoder: Encoder,
    whole: Folded,
    covered: Folded | None,
    shares: Sequence[np.ndarray],
    uncovered: float,
    uncovered_by_column: dict[str, float],
) -> Diagnosis:
    """`whole` has all the rows, and `covered` those that weights can speak for."""
    gaps = pd.Series(imbalance(shares[0], shares[1], encoder.scales.levels > 0), encoder.names)
    outside = pd.Series(uncovered_by_column).sort_values(ascending=False, kind="stable")
    outside = outside[outside >= max(NOTABLE_SHARE, outside.iloc[0] / 10)]
    importance = pd.Series(np.mean([survey.importance for survey in whole.surveys] or [0 * gaps], axis=0), gaps.index)
    leading = importance[importance > DRIVING_SHARE * min(importance.sum(), 3 * importance.max())]
    leading = leading.sort_values(ascending=False)
    where = (
        f"in {listing(list(outside.index))}" if len(outside) else f"in {listing(list(leading.index))} taken together"
    )

    verdict: Verdict = "no-overlap"
    p_value, drivers, notes = 0.0, list(outside.index) or list(leading.index), []
    reason = (
        f"{uncovered:.0%} of the target lies where the source has no rows, {where}. No weights can mend that: "
        "check how those columns are filled, leave them out, or label rows like the target's."
    )
    if covered:
        rows, score = slice(JUDGING_ROWS), whole.survey_scores(JUDGING_ROWS)
        p_value, moved = compare_samples(whole.sample.head(JUDGING_ROWS), whole.group[rows], whole.fold[rows], score)
        verdict, drivers = "no-shift", []
        reason = f"The source and the target cannot be told apart (p = {p_value:.2g}), so every weight is 1."
        if p_value < LEVEL:
            found = [*outside.index[outside > DRIVING_SHARE], *leading.index] or gaps[moved].nlargest(5).index
            verdict, drivers = "shift", list(dict.fromkeys(found))
            strength = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
            reason = (
                f"The target differs from the source ({strength})"
                + f", mostly in {listing(drivers)}" * bool(drivers)
                + "."
            )
        if uncovered >= NOTABLE_SHARE:
            notes.append(
                f"{uncovered:.0%} of the target lies where the source has no rows, {where}. "
                "Weights speak only for the rest."
            )
    balance = pd.DataFrame({"before": gaps, "after": np.nan}).sort_values("before", ascending=False, kind="stable")
    aside = set_aside(encoder.schema)
    return Diagnosis(
        verdict, reason, p_value, uncovered, tuple(drivers), aside, balance.rename_axis("column"), tuple(notes)
    )
