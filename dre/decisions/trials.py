"""Cross-validate one way of training, keeping its outputs so that any two ways can be compared row by row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from dre.decisions.fitting import fit_weighted, take_rows
from dre.decisions.labels import numbers
from dre.decisions.predictions import Predictions, codes
from dre.folds import Sampling

# A floor on probabilities, so that one certain and wrong row cannot decide a comparison.
LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Trial:
    """The outputs of one way of training: a number for each row, or a probability for each class.

    Attributes:
        held: On each source row, from the model that held it out. NaN if none did.
        target: On each target row, from each split's model.
    """

    held: np.ndarray
    target: np.ndarray


@dataclass(frozen=True)
class Trials:
    """Labelled source rows and their splits. `classes` is None for a regression, and `target` may be None."""

    estimator: Any
    rows: Any
    labels: pd.Series
    classes: np.ndarray | None
    ratio: np.ndarray
    sampling: Sampling
    splits: list[tuple[np.ndarray, ...]]
    target: Any

    def run(self, params: dict[str, Any], exponent: float) -> Trial:
        estimator, weights = clone(self.estimator).set_params(**params), self.sampling.weight * self.ratio**exponent
        held, target = np.full((len(self.labels), 1 if self.classes is None else len(self.classes)), np.nan), []
        for train, test in self.splits:
            model = fit_weighted(estimator, take_rows(self.rows, train), self.labels[train], weights[train])
            held[test] = self._outputs(model, take_rows(self.rows, test))
            if self.target is not None:
                target.append(self._outputs(model, self.target))
        return Trial(held, np.array(target))

    def truth(self) -> np.ndarray:
        """The labels in the form of outputs."""
        return numbers(self.labels)[:, None] if self.classes is None else self._certain(self.labels.to_numpy())

    def loss(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Squared error or log loss. A difference of either is linear in `truth`, which may so be an expectation."""
        if self.classes is None:
            return ((outputs - truth) ** 2).sum(axis=-1)
        return -(truth * np.log(outputs.clip(LEAST_PROBABILITY))).sum(axis=-1)

    def _outputs(self, model: Any, rows: Any) -> np.ndarray:
        said = Predictions.of(model, rows)
        if self.classes is None:
            return said.values[:, None].astype(float)
        # Without probabilities, the log loss is a multiple of the error rate.
        probabilities = said.with_classes(self.classes).probabilities
        return self._certain(said.values) if probabilities is None else probabilities

    def _certain(self, values: np.ndarray) -> np.ndarray:
        assert self.classes is not None
        return np.eye(len(self.classes))[codes(values, self.classes)]
