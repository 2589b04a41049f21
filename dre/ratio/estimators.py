"""The steps of a fit, as scikit-learn-style estimators."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dre.methods import METHODS
from dre.ratio.cdcv import TestFunctions
from dre.ratio.steps import fit_ratio
from dre.roles import Roles


class AutoRatio(BaseEstimator):
    """The density ratio p_target / p_source, chosen by CD-CV across four methods and no weights.

    Args:
        roles: Which columns are keys, times, groups or sampling weights, and which to leave out.
        max_weight: A cap on the ratio. It holds after the scaling to mean 1.
        relative: α in the relative ratio r / (αr + 1 − α), which is steadier than r. It is scaled to mean 1 too.
        test_functions: For CD-CV: "bounded", "coordinate", "linear", "half-space", "kernel", or a function from
            an array of rows × standardised features to one of rows × test functions.
        random_state: The seed of the folds and draws.

    Attributes:
        weights_: One for each source row, in order, of mean 1. They are out of fold, so not `predict(source)`,
            and they include the source's sampling weights.
        leaderboard_: The candidates with their CD-CV scores, best first.
        diagnosis_: The verdict, the columns behind it, and how far the weights can be trusted.
        result_: All of this and more, as a `RatioFit`.
    """

    methods: ClassVar[tuple[str, ...]] = tuple(METHODS)

    def __init__(
        self,
        *,
        roles: Roles | None = None,
        max_weight: float | None = None,
        relative: float = 0.0,
        test_functions: TestFunctions = "bounded",
        random_state: Any = None,
    ) -> None:
        self.roles = roles
        self.max_weight = max_weight
        self.relative = relative
        self.test_functions = test_functions
        self.random_state = random_state

    def fit(self, source: Any, target: Any) -> Self:
        """Fit to two data frames or arrays. Raises `InputError` on bad input, and `NoOverlapError` on no overlap."""
        self.result_ = fit_ratio(source, target, methods=self.methods, **self.get_params(deep=False))
        self.weights_ = self.result_.weights
        self.leaderboard_ = self.result_.leaderboard
        self.diagnosis_ = self.result_.diagnosis
        return self

    def predict(self, rows: Any) -> np.ndarray:
        """The ratio at any rows, on one scale whatever the batch: its mean over the source is 1."""
        check_is_fitted(self)
        return self.result_.model.predict(rows)


class SeparateDensityRatio(AutoRatio):
    """`AutoRatio` with method (A) alone: fit each density and divide."""

    methods = ("density",)


class LogisticRatio(AutoRatio):
    """`AutoRatio` with method (B) alone: classify target against source."""

    methods = ("logistic",)


class KLRatio(AutoRatio):
    """`AutoRatio` with method (C) alone: minimise the KL divergence directly."""

    methods = ("kl",)


class FredholmRatio(AutoRatio):
    """`AutoRatio` with FIRE alone: solve a regularised Fredholm equation."""

    methods = ("fire",)
