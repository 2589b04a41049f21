"""What a run said of its target rows, kept until their labels arrive."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dre.decisions import Predictions, score
from dre.decisions.metrics import UndefinedMetricError
from dre.pipeline.goal import Goal
from dre.pipeline.identity import NO_KEY, Identity

# Whose predictions: those of the run's own model, and those of an older champion that stayed.
OWN, KEPT = "own", "kept"


@dataclass(frozen=True, repr=False, eq=False)
class Forecast:
    """Predictions for target rows, which are known only by a hash.

    Attributes:
        weight: Each row's sampling weight.
        said: The predictions of `OWN` and, if it was not promoted, of `KEPT`.
        hashes: Each row's identity, if the run has a key.
    """

    goal: Goal
    weight: np.ndarray
    said: Mapping[str, Predictions]
    identity: Identity | None = None
    hashes: np.ndarray | None = None

    def real(self, labels: pd.Series, said: Predictions | None, metric: str | None = None) -> float | None:
        """The score of some predictions for these rows, if the labels can give one."""
        try:
            return None if said is None else score(metric or self.goal.metric, labels, said, self.weight)
        except UndefinedMetricError:
            return None


class Arrivals:
    """The labels that some tables hold, to be looked up by hash."""

    def __init__(self, *tables: pd.DataFrame) -> None:
        self._tables = tables
        self._known: dict[tuple[Goal, Identity], pd.Series] = {}

    def labels(self, goal: Goal, identity: Identity, hashes: np.ndarray) -> pd.Series:
        """The label for each hash, missing where there is none. A corrected row counts as its last version."""
        if (goal, identity) not in self._known:
            parts = [goal.labels(table).set_axis(identity.hashes(table)).dropna() for table in self._tables]
            known = pd.concat([part for part in parts if len(part)] or parts)
            self._known[goal, identity] = known[~known.index.duplicated(keep="last") & (known.index != NO_KEY)]
        return self._known[goal, identity].reindex(hashes).reset_index(drop=True)
