"""A model that may fairly be judged on the source."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from dre.decisions.weighted import ImportanceWeighted
from dre.errors import InputError
from dre.ratio.results import RatioFit


def has_seen(model: Any, source: Any, labels: pd.Series) -> ImportanceWeighted | None:
    """The `ImportanceWeighted` model, perhaps inside a search or a pipeline, if it was trained on these rows."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline) and len(model) == 1:
        return has_seen(model[0], source, labels)
    return (
        model if isinstance(model, ImportanceWeighted) and (model.trained_on(source) & labels.notna()).any() else None
    )


def copy_to_judge(
    model: ImportanceWeighted, source: Any, labels: pd.Series, target: Any, fit: RatioFit, seed: int
) -> tuple[ImportanceWeighted, pd.Series]:
    """A copy that chose and trained without a quarter of the rows, the latest if there is a clock; and their labels."""
    known, train = labels.notna().to_numpy(), np.zeros(len(labels), bool)
    strata = labels[known].to_numpy() if is_classifier(model) else None
    splits = fit.source.take(known).splits(seed, 4 if fit.source.time is None else 2, strata)
    if not splits:
        raise InputError("The model has seen every labelled source row, and none can be held out. Give it new rows.")
    train[known] = splits[-1][0]
    return clone(model).fit(source, labels.where(train), target, fit), labels.where(~train)
