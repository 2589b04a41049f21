"""Weighted split conformal prediction intervals (Tibshirani, Barber, Candès and Ramdas, 2019)."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dre.decisions.expected import Features
from dre.decisions.given import labels_of, predictions_of, ratio_of
from dre.decisions.judged import copy_to_judge, has_seen
from dre.decisions.labelling import LEAST_CHANCE, label_chances
from dre.decisions.labels import numbers
from dre.decisions.novelty import find_novelty
from dre.errors import InputError
from dre.folds import Sampling
from dre.ratio.problem import as_seed
from dre.roles import Roles


def conformal_margins(errors: np.ndarray, weights: np.ndarray, new_weights: np.ndarray, level: float) -> np.ndarray:
    """For each new row, the weighted `level` quantile of the errors, with its own weight put on an infinite error."""
    order = np.argsort(errors)
    mass = weights[order].cumsum()
    # The allowance for rounding keeps 90% of ten equal weights at nine of them.
    place = mass.searchsorted(level * (mass[-1] + new_weights) * (1 - 1e-12))
    return np.append(errors[order], np.inf)[place]


def _usual_group_weight(sampling: Sampling) -> float:
    """A new row brings its whole group with it, and counts for as much as a group of the source."""
    totals = sampling.totals(sampling.weight)
    return float(totals[totals > 0].mean())


def prediction_intervals(
    model: Any,
    source: Any,
    labels: ArrayLike | str,
    target: Any,
    level: float = 0.9,
    *,
    roles: Roles | None = None,
    ratio: Any = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """A regression's `prediction` for each target row, with `low` and `high` that hold a share `level` of the labels.

    A row that too few source rows resemble gets an infinite interval. The other arguments are those of
    `estimate_performance`; as there, the model must not have seen `source`. If it is an
    `ImportanceWeighted` that has, the predictions are those of a copy trained without a quarter of the rows.
    """
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, such as 0.9, but it is {level}.")
    if hasattr(model, "classes_"):
        raise InputError("Prediction intervals are for regression, and this model is a classifier.")
    known, roles = labels_of(source, labels, roles)
    fit = ratio_of(source, target, roles, ratio, random_state)
    roles = replace(roles, prediction=roles.prediction or fit.model.schema.roles.prediction)
    if trained := has_seen(model, source, known):
        model, known = copy_to_judge(trained, source, known, target, fit, as_seed(random_state))
    if novelty := find_novelty(source, target, fit):
        warnings.warn(novelty.note, stacklevel=2)
    before, after = predictions_of(model, source, known, target, fit.model.schema, roles, "regression")
    used, predicted = known.notna().to_numpy(), numbers(after.values, "predictions")
    errors = np.abs(numbers(known[used]) - numbers(before.values[used], "predictions"))

    weights, covered = fit.weights * fit.source.weight.mean(), fit.covered
    new_weights = fit.model.predict(target) * _usual_group_weight(fit.source.take(used))
    if not used.all():
        tables = (
            Features.of(table, fit.model.schema, np.arange(len(side)))
            for table, side in ((source, before), (target, after))
        )
        chance = label_chances(
            Features.followed_by(*tables), used, np.ones(len(used)), fit.source, as_seed(random_state)
        )
        if chance is not None:
            own, new = np.split(chance, [len(used)])
            weights, new_weights = weights / own.clip(LEAST_CHANCE), new_weights / new.clip(LEAST_CHANCE)
            covered = covered & (new >= LEAST_CHANCE)
    margins = np.where(covered, conformal_margins(errors, weights[used], new_weights, level), np.inf)
    columns = {"prediction": predicted, "low": predicted - margins, "high": predicted + margins}
    return pd.DataFrame(columns, index=target.index if isinstance(target, pd.DataFrame) else None)
