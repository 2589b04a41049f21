"""The last step of a fit: give the leaders all the rows, judge the finalists again, and make the final model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dre.errors import InputError
from dre.folds import FOLDS
from dre.models.linear import evaluate
from dre.ratio.folded import JUDGING_ROWS, SEARCH_ROWS, Folded
from dre.ratio.model import Blend, Finish, RatioModel
from dre.ratio.problem import Problem
from dre.ratio.results import MethodFit, RatioFit
from dre.ratio.search import Entry, fit_family, fit_in_folds, overlapping
from dre.ratio.selection import NO_WEIGHTS, SELECTED, Selection, select
from dre.shift.trust import bin_shares, imbalance
from dre.threads import single_blas

# How many families go on to more rows, besides those that can learn any shift.
LEADERS = 2


def check_limits(max_weight: float | None, relative: float) -> None:
    if max_weight is not None and not max_weight > 1:
        raise InputError(f"max_weight is {max_weight}, but weights have a mean of 1: give a number above 1.")
    if not 0 <= relative < 1:
        raise InputError(f"relative is {relative}: give a number from 0, the plain ratio, up to but not including 1.")


@single_blas()
def refit(problem: Problem, selection: Selection, max_weight: float | None = None, relative: float = 0.0) -> RatioFit:
    check_limits(max_weight, relative)
    folded, weight = overlapping(problem), problem.source.weight
    if len(folded.sample) > SEARCH_ROWS:
        selection = _final_round(problem, selection)

    ratios, fits = {}, {}
    for name, shares in selection.shares.items():
        blends = [_blend(selection, name, fold) for fold in range(FOLDS)]
        f = folded.out_of_fold(blends, problem.source_rows)[0]
        ratios[name] = Finish.fit(f, weight, float(f.max()), relative, max_weight)(f)
        seconds = sum(entry.seconds for entry in selection.entries if name in (entry.method, SELECTED))
        fits[name] = MethodFit(ratios[name] * weight / weight.mean(), selection.scores[name], shares.to_dict(), seconds)

    blend = _final_blend(folded, selection)
    judged = folded.sample.head(JUDGING_ROWS)
    f, on_source = evaluate(blend, judged.rows)[0], ~judged.is_target
    finish = Finish.fit(f[on_source], judged.weight[on_source].astype(float), float(f.max()), relative, max_weight)

    best, scales = fits.pop(SELECTED), problem.encoder.scales
    weighted = bin_shares(folded.sample.rows, np.bincount(problem.source_rows, best.weights, len(folded.sample)))
    after = pd.Series(imbalance(weighted, problem.target_shares, scales.levels > 0), problem.encoder.names)
    by_method = selection.leaderboard.groupby("method").share.sum()
    weighing = by_method.drop(NO_WEIGHTS)
    return RatioFit(
        selected=str(weighing.idxmax()) if weighing.any() else NO_WEIGHTS,
        best=best,
        methods=fits,
        ratio=ratios[SELECTED],
        model=RatioModel(problem.encoder, blend, finish),
        leaderboard=selection.leaderboard,
        diagnosis=problem.diagnosis.with_weights(best.weights, after),
        covered=problem.covered,
        source=problem.source,
        target=problem.target,
    )


def _leading(selection: Selection, blend: str, count: int) -> list[Entry]:
    entries = sorted(selection.entries, key=lambda entry: -selection.shares_of(entry, blend).sum())
    return [entry for entry in entries[:count] if selection.shares_of(entry, blend).any()]


def _final_round(problem: Problem, first: Selection) -> Selection:
    """The leaders on all the rows, against the best of each method as it stands."""
    methods = list(dict.fromkeys(entry.method for entry in first.entries))
    leaders = _leading(first, SELECTED, LEADERS)
    if problem.diagnosis.verdict == "shift":
        leaders += [entry for entry in first.entries if entry.family.max_rows is None and entry not in leaders]
    grown = fit_in_folds(overlapping(problem), [(entry.method, entry.family) for entry in leaders], None)
    finalists = {entry.candidates[0]: entry for method in methods for entry in _leading(first, method, LEADERS)}
    finalists |= {
        new.candidates[0]: replace(new, seconds=old.seconds + new.seconds)
        for old, new in zip(leaders, grown, strict=True)
        if not new.failure
    }
    final = select(problem, [list(finalists.values())], first.test_functions, JUDGING_ROWS)

    # Scores compare only on the same rows, so those of the first round are left out.
    beaten = first.leaderboard[~first.leaderboard.candidate.isin(final.leaderboard.candidate)]
    notes = beaten.note.where(
        beaten.note != "", beaten.score.map("out after the first round, with a score of {:.1f}".format)
    )
    beaten = beaten.assign(score=np.nan, log_loss=np.nan, share=0.0, note=notes)
    others = [entry for entry in first.entries if entry.candidates[0] not in finalists]
    return replace(
        final,
        entries=(*final.entries, *others),
        leaderboard=pd.concat([final.leaderboard, beaten], ignore_index=True),
        shares=first.shares | final.shares,
        scores=first.scores | final.scores,
    )


def _blend(selection: Selection, name: str, fold: int) -> Blend:
    shares = [(entry, selection.shares_of(entry, name)) for entry in selection.entries]
    return Blend(tuple((entry.models[fold], share) for entry, share in shares if share.any()))


def _final_blend(folded: Folded, selection: Selection) -> Blend:
    winners = _leading(selection, SELECTED, len(selection.entries))
    if not winners:
        return Blend(())
    training = folded.training(None, max(entry.rows for entry in winners))
    parts = []
    for entry in winners:
        model = fit_family(entry.family, training.head(entry.rows))
        parts.append((entry.models[0] if isinstance(model, str) else model, selection.shares_of(entry, SELECTED)))
    return Blend(tuple(parts))
