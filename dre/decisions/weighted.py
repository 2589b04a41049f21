"""Any scikit-learn model, trained for the target."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dre.decisions.given import labels_of, ratio_of
from dre.decisions.inputs import ModelInput
from dre.decisions.training import choose_training, fit_weighted
from dre.errors import InputError, NoOverlapError
from dre.features import Schema, as_frame, sampling
from dre.roles import Roles


def _inner_has(method: str) -> Callable[["ImportanceWeighted"], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class ImportanceWeighted(MetaEstimatorMixin, BaseEstimator):
    """Train a model with as much of the importance weights as is shown to help."""

    def __init__(
        self, estimator: Any, param_grid: Any = None, roles: Roles | None = None, random_state: int | None = None
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.roles = roles
        self.random_state = random_state

    def fit(self, source: Any, labels: ArrayLike | str, *, target: Any = None, ratio: Any = None) -> Self:
        source, known, roles = labels_of(source, labels, self.roles)
        if target is None and ratio is None:
            raise InputError("Give the unlabelled rows to train for: fit(source, labels, target=target).")
        try:
            fit = ratio_of(source, target, roles, ratio, self.random_state)
            schema, drawn, importance = fit.model.schema, fit.source, fit.ratio
        except NoOverlapError as error:
            warnings.warn(f"Training without weights. {error}", stacklevel=2)
            schema = Schema.infer(as_frame(source), as_frame(target), roles)
            drawn, importance = sampling(as_frame(source), as_frame(target), schema)[0], np.ones(len(source))
        self._input = ModelInput.for_training(self.estimator, source, schema)
        rows = self._input.select(source)
        self.choice_ = choose_training(
            self.estimator, rows, known, importance, drawn, self.param_grid, self.random_state
        )
        self.estimator_ = fit_weighted(self.estimator, rows, known, drawn.weight * importance**self.choice_.exponent)
        return self

    def _call(self, method: str, rows: Any) -> np.ndarray:
        check_is_fitted(self)
        return getattr(self.estimator_, method)(self._input.select(rows))

    def predict(self, rows: Any) -> np.ndarray:
        return self._call("predict", rows)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, rows: Any) -> np.ndarray:
        return self._call("predict_proba", rows)

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))
