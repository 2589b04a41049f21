"""The one division of the labelled rows: those that may shape a model, and those that judge it."""

from dataclasses import dataclass

import numpy as np

from dre.decisions.expected import some
from dre.errors import InputError
from dre.pipeline.study import Study

# Enough to tell one set of weights from another. It bounds the cost of every model that is trained only to compare.
COMPARED_ROWS = 30_000


@dataclass(frozen=True, repr=False, eq=False)
class Holdout:
    """Places of labelled source rows.

    Attributes:
        train: Those from which anything may be learnt or chosen.
        held: A fifth, in whole groups: the latest if there is a clock.
    """

    train: np.ndarray
    held: np.ndarray


def hold_out(study: Study) -> Holdout:
    labelled = np.flatnonzero(study.labels.notna().to_numpy() & (study.fit.source.weight > 0))
    sampling = study.fit.source.take(labelled)
    classify = study.goal.task == "classification"
    splits = sampling.splits(study.seed, strata=study.labels.to_numpy()[labelled] if classify else None)
    if not splits:
        raise InputError(
            "The labelled rows are all of one group or period, so none can be held out. Check --group and --time."
        )
    # By the clock each split holds out a tenth, so the fifth is all that follows the last but one's training rows.
    train = splits[0 if sampling.time is None else max(len(splits) - 2, 0)][0]
    if classify and study.labels.iloc[labelled[train]].nunique() < 2:
        raise InputError(f"Outside the held-out rows, the label {study.goal.label!r} has one class only. Add rows.")
    return Holdout(labelled[train], labelled[~train])


def at_most(rows: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """All of the rows, or `limit` random ones, in order."""
    return rows[some(len(rows), limit, seed)]
