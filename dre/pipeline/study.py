"""Weighted rows on which a model's target score is estimated."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dre.decisions import Estimate, Predictions, estimate_from_predictions, score
from dre.decisions.metrics import UndefinedMetricError
from dre.pipeline.goal import Goal
from dre.ratio.results import RatioFit


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """Source and target rows, the weights that lead from one to the other, and what is to be predicted."""

    source: pd.DataFrame
    target: pd.DataFrame
    labels: pd.Series
    target_labels: pd.Series
    fit: RatioFit
    goal: Goal
    seed: int

    def take(self, source: np.ndarray | None = None, target: np.ndarray | None = None) -> Self:
        """The same study on some rows of either sample, given by their places. Weights keep their scale."""
        study, fit = self, self.fit
        if source is not None:
            methods = {name: replace(method, weights=method.weights[source]) for name, method in fit.methods.items()}
            best = replace(fit.best, weights=fit.weights[source])
            fit = replace(fit, best=best, methods=methods, ratio=fit.ratio[source], source=fit.source.take(source))
            study = replace(study, source=_rows(self.source, source), labels=_rows(self.labels, source))
        if target is not None:
            fit = replace(fit, covered=fit.covered[target], target=fit.target.take(target))
            study = replace(study, target=_rows(self.target, target), target_labels=_rows(self.target_labels, target))
        return replace(study, fit=fit)

    def estimate(self, rows: np.ndarray, source: Predictions, target: Predictions, *, checked: bool) -> Estimate:
        """A model's target score, from its outputs on source `rows` that it has not seen, and on the target.

        The other source rows take part without their labels, which shows the estimate whether `rows` are a fair
        sample of what the ratio was fitted on. `checked` lets the target's labels correct it.
        """
        place = np.full(len(self.source), -1)
        place[rows] = np.arange(len(rows))
        labels = self.labels.where(place >= 0)
        known = self.target_labels if checked and self.target_labels.notna().any() else None
        return estimate_from_predictions(
            source.take(place), labels, target, self.source, self.target, self.goal.metric, self.fit, known, self.seed
        )

    def real(self, target: Predictions) -> float | None:
        """The score on the target rows that have a label, if they can give one."""
        try:
            return score(self.goal.metric, self.target_labels, target, self.fit.target.weight)
        except UndefinedMetricError:
            return None


def _rows(table: Any, places: np.ndarray) -> Any:
    return table.iloc[places].reset_index(drop=True)
