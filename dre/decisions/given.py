"""What a user hands to the public functions, read the same way by each."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dre.decisions.inputs import ModelInput
from dre.decisions.labels import Task, as_labels
from dre.decisions.predictions import Predictions
from dre.errors import InputError
from dre.features import Schema, as_frame, find_column, require_column
from dre.ratio.results import RatioFit
from dre.ratio.steps import fit_ratio
from dre.roles import Roles


def column_of(table: Any, name: str, side: str) -> pd.Series:
    frame = as_frame(table)
    return frame[require_column(frame, name, side)]


def _holds(table: Any, name: str, labels: pd.Series) -> bool:
    """Whether the column is these labels. A name alone does not say: next week's sales may be called sales."""
    frame, known = as_frame(table), labels.notna()
    return name in frame and frame[name][known].astype(object).equals(labels[known].astype(object))


def labels_of(source: Any, labels: ArrayLike | str, roles: Roles | None) -> tuple[pd.Series, Roles]:
    """The labels, and roles that keep them out of the features if the source holds them too."""
    roles, frame = roles or Roles(), as_frame(source)
    if isinstance(labels, str):
        known, roles = column_of(frame, labels, "the source"), replace(roles, label=labels)
    else:
        known = as_labels(labels, len(frame))
    if known.isna().all():
        raise InputError("No source row has a label. Fill in the labels of at least some.")
    if roles.label is None and isinstance(known.name, str) and _holds(frame, known.name, known):
        roles = replace(roles, label=known.name)
    return known, roles


def target_labels_of(source: Any, labels: pd.Series, target: Any, roles: Roles) -> pd.Series | None:
    """The target's label column, unless the labels are a transform of the source's, and so in other units."""
    own, other = (find_column(as_frame(table), roles.label) for table in (source, target))
    if other is None or (own is not None and not _holds(source, own, labels)):
        return None
    return as_frame(target)[other]


def ratio_of(source: Any, target: Any, roles: Roles, ratio: Any, random_state: Any) -> RatioFit:
    """The given fit, checked against these tables, or a new one."""
    if ratio is None:
        return fit_ratio(source, target, roles, random_state)
    fit = getattr(ratio, "result_", ratio)
    if not hasattr(fit, "covered"):
        raise InputError("The ratio must be an AutoRatio that is already fitted on this source and target.")
    if len(fit.source) != len(as_frame(source)) or (target is not None and len(fit.target) != len(as_frame(target))):
        raise InputError(
            f"The ratio was fitted on {len(fit.source):,} source and {len(fit.target):,} target rows, "
            "which are not these. Fit it on the same tables."
        )
    fitted = fit.model.schema.roles
    if any(column.name == roles.label and column.use != "none" for column in fit.model.schema.columns):
        raise InputError(f"The ratio has the label among its features. Fit it with Roles(label={roles.label!r}).")
    for part in ("key", "time", "group", "source_weight", "target_weight"):
        if getattr(roles, part) and not getattr(fitted, part):
            raise InputError(
                f"The ratio was fitted without the role {part}={getattr(roles, part)!r}. Give it the same roles."
            )
    return fit


def predictions_of(
    model: Any, source: Any, labels: pd.Series, target: Any, schema: Schema, task: Task, positive: Any = None
) -> list[Predictions]:
    """The model's outputs on the source and the target or, with no model, those in the prediction column."""
    sides = {"the source": source, "the target": target}
    if model is not None:
        columns = ModelInput.for_fitted(model, source, schema)
        return [
            Predictions.of(model, columns.select(rows, side)).with_positive(positive) for side, rows in sides.items()
        ]
    if schema.roles.prediction is None:
        raise InputError("Give a model, or name the column of its predictions with Roles(prediction=...).")
    outputs = [column_of(rows, schema.roles.prediction, side) for side, rows in sides.items()]
    # Read together, so that a target whose probabilities happen to be all 0 is not taken for classes.
    both = Predictions.from_column(pd.concat(outputs).rename(schema.roles.prediction), labels, task, positive)
    is_source = np.arange(len(both)) < len(outputs[0])
    return [both.take(is_source), both.take(~is_source)]
