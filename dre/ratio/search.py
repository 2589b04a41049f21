"""The second step of a fit: try every candidate of one method, fold by fold."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dre.errors import NoOverlapError
from dre.folds import FOLDS
from dre.methods import METHODS
from dre.models.family import Family, Training
from dre.models.linear import Model, evaluate
from dre.ratio.folded import SEARCH_ROWS, Folded
from dre.ratio.problem import Problem
from dre.threads import in_parallel


@dataclass(frozen=True, eq=False)
class Entry:
    """A family fitted in every fold on at most `rows` rows, or the reason why it could not be."""

    method: str
    family: Family
    models: tuple[Model, ...]
    rows: int
    seconds: float
    failure: str = ""

    @property
    def candidates(self) -> list[str]:
        return [f"{self.method}: {name}" for name in self.family.candidates]


def overlapping(problem: Problem) -> Folded:
    if problem.folded is None:
        raise NoOverlapError(problem.diagnosis.reason)
    return problem.folded


def fit_family(family: Family, training: Training) -> Model | str:
    """The fitted model, or why there is none: one failure must not end the search."""
    try:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            model = family.fit(training.head(family.max_rows), family.columns)
            return model if np.isfinite(evaluate(model, training.sample.head(100).rows)).all() else "not finite"
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def fit_in_folds(folded: Folded, families: Sequence[tuple[str, Family]], rows: int | None) -> list[Entry]:
    def fit_fold(fold: int) -> list[tuple[Model | str, float]]:
        training, fits = folded.training(fold, rows), []
        for _, family in families:
            start = time.thread_time()
            fits.append((fit_family(family, training), time.thread_time() - start))
        return fits

    entries, available = [], len(folded.sample.weight[:rows])
    for (method, family), fits in zip(families, zip(*in_parallel(fit_fold, range(FOLDS)), strict=True), strict=True):
        failure = next((fit for fit, _ in fits if isinstance(fit, str)), "")
        models = tuple(fit for fit, _ in fits if not isinstance(fit, str))
        used = min(available, family.max_rows or available)
        entries.append(Entry(method, family, models, used, sum(seconds for _, seconds in fits), failure))
    return entries


def search(problem: Problem, method: str) -> list[Entry]:
    folded = overlapping(problem)
    width = len(folded.clumping)
    families = [(method, family) for family in METHODS[method] if (family.columns or 0) < width]
    return fit_in_folds(folded, families, SEARCH_ROWS)
