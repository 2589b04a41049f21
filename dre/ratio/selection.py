"""The third step of a fit: score the candidates on the same rows, and blend the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dre.models.losses import Logistic
from dre.ratio.cdcv import Judge, TestFunctions, levelled
from dre.ratio.folded import SEARCH_ROWS
from dre.ratio.problem import Problem
from dre.ratio.search import Entry, overlapping
from dre.threads import single_blas

NO_WEIGHTS = "none"
SELECTED = "selected"


@dataclass(frozen=True)
class Selection:
    """The entries, and how they fared.

    Attributes:
        leaderboard: A row for each candidate, best first.
        shares: For each method, for no weights and for the selection across them: each candidate's share of the blend.
        scores: The CD-CV score of each of those blends.
    """

    entries: tuple[Entry, ...]
    leaderboard: pd.DataFrame
    shares: dict[str, pd.Series]
    scores: dict[str, float]
    test_functions: TestFunctions

    def shares_of(self, entry: Entry, blend: str) -> np.ndarray:
        return self.shares[blend].reindex(entry.candidates, fill_value=0).to_numpy(np.float32)


@single_blas()
def select(
    problem: Problem,
    searches: Sequence[Sequence[Entry]],
    test_functions: TestFunctions = "bounded",
    rows: int = SEARCH_ROWS,
) -> Selection:
    """With one method searched, its own blend is selected. With several, "no shift" selects no weights."""
    folded, entries = overlapping(problem), tuple(entry for found in searches for entry in found)
    sample, fitted = folded.sample.head(rows), [entry for entry in entries if not entry.failure]
    f = np.concatenate(
        [np.zeros((1, len(sample)), np.float32), folded.out_of_fold(_side_by_side(fitted), folded.first(rows))]
    )
    f = levelled(np.nan_to_num(f), sample)
    judge, loss = (
        Judge.of(sample, folded.group[:rows], f, test_functions, folded.seed),
        Logistic(sample.is_target, sample.weight),
    )

    board = pd.DataFrame([(NO_WEIGHTS, NO_WEIGHTS, len(sample), ""), *_listed(fitted)], columns=_COLUMNS)
    board = board.assign(score=judge.scores(f), log_loss=[loss.value(row) / sample.weight.sum() for row in f])
    methods = list(dict.fromkeys(entry.method for entry in entries))
    # A method with no candidate left gives no weights.
    fields = {
        name: (board.method == name) if (board.method == name).any() else board.index == 0
        for name in [*methods, NO_WEIGHTS]
    }
    gated = len(methods) > 1 and problem.diagnosis.verdict == "no-shift"
    fields[SELECTED] = fields[NO_WEIGHTS] if gated else board.index >= 0

    shares, scores = {}, {}
    for name, field in fields.items():
        blend = judge.blend(f[field])
        shares[name] = pd.Series(blend, board.candidate[field]).loc[blend > 0].sort_values(ascending=False)
        scores[name] = float(judge.scores(levelled(blend[None].astype(np.float32) @ f[field], sample))[0])

    failed = pd.DataFrame(_listed([entry for entry in entries if entry.failure]), columns=_COLUMNS)
    board = pd.concat([board, failed] if len(failed) else [board]).sort_values(
        "score", kind="stable", ignore_index=True
    )
    board["share"] = board.candidate.map(shares[SELECTED]).fillna(0.0)
    leaderboard = board[["candidate", "method", "score", "log_loss", "rows", "share", "note"]]
    return Selection(entries, leaderboard, shares, scores, test_functions)


_COLUMNS = ["candidate", "method", "rows", "note"]


def _listed(entries: Sequence[Entry]) -> list[tuple[str, str, int, str]]:
    return [(name, entry.method, entry.rows, entry.failure) for entry in entries for name in entry.candidates]


def _side_by_side(entries: Sequence[Entry]) -> list:
    """For each fold, one model with the outputs of all the entries."""
    from dre.folds import FOLDS

    def model(fold: int):
        return lambda rows: np.concatenate(
            [np.empty((0, len(rows))), *(entry.models[fold](rows) for entry in entries)], dtype=np.float32
        )

    return [model(fold) for fold in range(FOLDS)]
