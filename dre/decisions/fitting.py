"""Fit any scikit-learn model with weights."""

from inspect import Parameter, signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from dre.decisions.labels import as_labels, plain
from dre.errors import InputError


def weight_parameter(estimator: Any) -> str:
    """The argument of `fit` by which weights reach the model inside any pipelines and wrappers."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_parameter(last)}"
    parameters = signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    if inner is not None and any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return weight_parameter(inner)
    raise InputError(
        f"{type(estimator).__name__} takes no sample_weight, so it cannot be trained with weights. "
        "Choose a model that does, such as a linear model, a forest or boosted trees."
    )


def seeded(estimator: Any, seed: int) -> Any:
    """A clone in which every part without a seed has this one."""
    unset = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))


def take_rows(rows: Any, places: np.ndarray) -> Any:
    return rows.iloc[places] if hasattr(rows, "iloc") else rows[places]


def fit_weighted(estimator: Any, rows: Any, labels: ArrayLike, weights: ArrayLike | None) -> Any:
    """A fitted clone. Rows without a label are left out, and the weights of the rest are scaled to mean 1."""
    series = as_labels(labels, rows.shape[0])
    known = series.notna().to_numpy()
    passed = {}
    if weights is not None:
        name, used = weight_parameter(estimator), np.asarray(weights, float)[known]
        if not used.sum() > 0:
            raise InputError("No row has both a label and a weight above 0, so there is nothing to train on.")
        # Some models draw their rows differently once given weights, even equal ones.
        passed = {name: used / used.mean()} if np.ptp(used) else {}
    # With routing on, scikit-learn would refuse weights that no step has asked for.
    with config_context(enable_metadata_routing=False):
        return clone(estimator).fit(rows if known.all() else take_rows(rows, known), plain(series[known]), **passed)
