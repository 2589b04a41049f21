"""The score estimate for a user's model and tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from dre.decisions.estimate import estimate_from_predictions
from dre.decisions.given import labels_of, predictions_of, ratio_of, target_labels_of
from dre.decisions.labels import Task, infer_task
from dre.decisions.metrics import find_metric
from dre.decisions.results import Estimate
from dre.decisions.weighted import ImportanceWeighted
from dre.errors import InputError
from dre.folds import Sampling
from dre.ratio.problem import as_seed
from dre.roles import Roles


def estimate_performance(
    model: Any,
    source: Any,
    labels: ArrayLike | str,
    target: Any,
    metric: str | None = None,
    *,
    target_labels: ArrayLike | None = None,
    positive: Any = None,
    roles: Roles | None = None,
    ratio: Any = None,
    random_state: Any = None,
) -> Estimate:
    """Estimate a model's score on the target rows, with a 95% interval.

    Args:
        model: A fitted model that has not seen `source`, or None to judge the column `roles.prediction`.
            An `ImportanceWeighted` model may have seen it: a copy is then trained and judged on separate rows.
        source: Labelled rows, as a data frame or an array.
        labels: One for each source row, missing where unknown; or the name of their column.
        target: The rows on which the score is wanted.
        metric: A key of `METRICS`. By default accuracy for a classifier and the MAE otherwise.
        target_labels: One for each target row, missing where unknown. By default the target's label column, if any.
        positive: Which of two classes is the positive one. By default the last in sorted order.
        roles: Columns that are not features.
        ratio: An `AutoRatio` already fitted on these tables, to save fitting another.
        random_state: The seed.

    Raises:
        NoOverlapError: The target lies where the source has no rows.
    """
    known, roles = labels_of(source, labels, roles)
    if metric is None:
        classifies = infer_task(known) == "classification" if model is None else hasattr(model, "classes_")
        metric = "accuracy" if classifies else "mae"
    task = find_metric(metric).task
    if target_labels is None:
        target_labels = target_labels_of(source, known, target, roles)
    fit = ratio_of(source, target, roles, ratio, random_state)
    notes: tuple[str, ...] = ()
    if isinstance(model, ImportanceWeighted) and (model.trained_on(source) & known.notna()).any():
        # Its own rows would flatter it, and so would any rows that had a part in the choice of weights.
        train = _training_part(known, fit.source, task, as_seed(random_state))
        model, known = clone(model).fit(source, known.where(train), target, fit), known.where(~train)
        notes = (f"The model has seen this source, so a copy trained without {known.count():,} of its rows is judged.",)
    before, after = predictions_of(model, source, known, target, fit.model.schema, task, positive)
    estimate = estimate_from_predictions(before, known, after, source, target, metric, fit, target_labels, random_state)
    return replace(estimate, notes=(*estimate.notes, *notes))


def _training_part(labels: pd.Series, sampling: Sampling, task: Task, seed: int) -> np.ndarray:
    """All but a quarter of the labelled rows: a random quarter, or the latest if there is a clock."""
    known, train = labels.notna().to_numpy(), np.zeros(len(labels), bool)
    strata = labels[known].to_numpy() if task == "classification" else None
    splits = sampling.take(known).splits(seed, 4 if sampling.time is None else 2, strata)
    if not splits:
        raise InputError("The model has seen every labelled source row, and none can be held out. Give it new rows.")
    train[known] = splits[-1][0]
    return train
