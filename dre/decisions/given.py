"""What a user hands to the public functions, read the same way by each."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dre.decisions.inputs import ModelInput
from dre.decisions.labels import Task, as_labels
from dre.decisions.predictions import Predictions
from dre.errors import InputError
from dre.features import Schema, as_frame
from dre.roles import Roles

if TYPE_CHECKING:
    from dre.ratio.results import RatioFit


def _column(table: Any, name: str, side: str) -> pd.Series:
    frame = as_frame(table)
    if name not in frame:
        raise InputError(f"The {side} has no column {name!r}. Its columns start with {list(frame.columns[:5])}.")
    return frame[name]


def labels_of(source: Any, labels: ArrayLike | str, roles: Roles | None) -> tuple[Any, pd.Series, Roles]:
    """The source, its labels, and roles that keep those labels out of the features if the source holds them."""
    roles = roles or Roles()
    if not isinstance(source, pd.DataFrame | np.ndarray):
        source = as_frame(source) if hasattr(source, "columns") else np.asarray(source)
    if isinstance(labels, str):
        return source, _column(source, labels, "source"), replace(roles, label=labels)
    known = as_labels(labels, len(source))
    if known.isna().all():
        raise InputError("No source row has a label.")
    named = roles.label is None and known.name in getattr(source, "columns", ())
    if named and _column(source, str(known.name), "source").equals(known):
        roles = replace(roles, label=str(known.name))
    return source, known, roles


def ratio_of(source: Any, target: Any, roles: Roles, ratio: Any, random_state: int | None) -> "RatioFit":
    """The given fit, checked against these tables, or a new one."""
    if ratio is None:
        from dre.ratio.steps import fit_ratio

        return fit_ratio(source, target, roles, random_state)
    fit = getattr(ratio, "result_", ratio)
    if not hasattr(fit, "covered"):
        raise InputError("The ratio must be an AutoRatio that is already fitted on this source and target.")
    if len(fit.source) != len(source) or (target is not None and len(fit.target) != len(target)):
        raise InputError(
            f"The ratio was fitted on {len(fit.source):,} source and {len(fit.target):,} target rows, "
            "which are not these. Fit it on the same tables."
        )
    return fit


def predictions_of(
    model: Any, source: Any, labels: pd.Series, target: Any, schema: Schema, task: Task, positive: Any = None
) -> list[Predictions]:
    """The model's outputs on the source and the target or, with no model, those in the prediction column."""
    sides = {"source": source, "target": target}
    if model is not None:
        columns = ModelInput.for_fitted(model, source, schema)
        return [
            Predictions.of(model, columns.select(rows, side)).with_positive(positive) for side, rows in sides.items()
        ]
    if schema.roles.prediction is None:
        raise InputError("Give a model, or name the column of its predictions with Roles(prediction=...).")
    outputs = [_column(rows, schema.roles.prediction, side) for side, rows in sides.items()]
    # Read together, so that a target whose probabilities happen to be all 0 is not taken for classes.
    both = Predictions.from_column(pd.concat(outputs), labels, task, positive)
    is_source = np.arange(len(both)) < len(source)
    return [both.take(is_source), both.take(~is_source)]
