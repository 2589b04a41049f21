"""How much of the weights to train with, chosen by importance-weighted cross-validation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from dre.decisions.labels import as_labels, plain
from dre.decisions.metrics import row_scores
from dre.decisions.noise import paired_gain
from dre.decisions.predictions import Predictions
from dre.folds import Sampling


@dataclass(frozen=True)
class Choice:
    """How to train: with these parameters, and the ratio raised to this exponent."""

    exponent: float
    params: dict[str, Any] = field(default_factory=dict)
    reason: str = ""


def _take(rows: Any, which: np.ndarray) -> Any:
    return rows.iloc[which] if hasattr(rows, "iloc") else rows[which]


def fit_weighted(estimator: Any, rows: Any, labels: ArrayLike, weights: np.ndarray | None) -> Any:
    """A fitted clone. The weights reach a pipeline's last step, and rows without a label are left out."""
    labels = as_labels(labels, len(rows))
    known = labels.notna().to_numpy()
    key = f"{estimator.steps[-1][0]}__sample_weight" if isinstance(estimator, Pipeline) else "sample_weight"
    passed = {} if weights is None else {key: weights[known] / weights[known].mean()}
    return clone(estimator).fit(_take(rows, known), plain(labels[known]), **passed)


def choose_training(
    estimator: Any,
    rows: Any,
    labels: ArrayLike,
    ratio: np.ndarray,
    sampling: Sampling,
    param_grid: Any = None,
    random_state: int | None = None,
) -> Choice:
    """Use the weights only if held-out rows show a gain that clears its own noise."""
    labels = as_labels(labels, len(rows))
    losses = np.full((2, len(rows)), np.nan)
    for train, held in sampling.splits(random_state or 0):
        for exponent in (0, 1):
            weights = (sampling.weight * ratio**exponent)[train]
            said = Predictions.of(
                fit_weighted(estimator, _take(rows, train), labels[train], weights), _take(rows, held)
            )
            losses[exponent, held] = row_scores("mae" if said.classes is None else "log_loss", labels[held], said)
    gain, error = paired_gain(losses[1], losses[0], sampling.weight * ratio, sampling)
    if gain > 2 * error:
        return Choice(1.0, {}, "The weights lowered the held-out loss by more than its noise.")
    return Choice(0.0, {}, "The weights did not lower the held-out loss by more than its noise.")
