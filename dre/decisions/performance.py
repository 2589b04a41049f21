"""The score estimate for a user's model and tables."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from dre.decisions.estimate import estimate_from_predictions
from dre.decisions.given import in_row_order, labels_of, predictions_of, ratio_of, target_labels_of
from dre.decisions.judged import copy_to_judge, has_seen
from dre.decisions.labels import infer_task
from dre.decisions.metrics import find_metric
from dre.decisions.results import Estimate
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
    target_labels = (
        target_labels_of(source, known, target, roles) if target_labels is None else in_row_order(target_labels, target)
    )
    fit = ratio_of(source, target, roles, ratio, random_state)
    roles = replace(roles, prediction=roles.prediction or fit.model.schema.roles.prediction)
    notes: tuple[str, ...] = ()
    if trained := has_seen(model, source, known):
        model, known = copy_to_judge(trained, source, known, target, fit, as_seed(random_state))
        notes = (f"The model has seen this source, so a copy trained without {known.count():,} of its rows is judged.",)
    before, after = predictions_of(model, source, known, target, fit.model.schema, roles, task, positive)
    if model is None and before.probabilities is not None and before.classes is not None:
        notes += (f"The column {roles.prediction!r} is read as the probability of {before.classes.tolist()[-1]!r}.",)
    estimate = estimate_from_predictions(before, known, after, source, target, metric, fit, target_labels, random_state)
    return replace(estimate, notes=(*estimate.notes, *notes))
