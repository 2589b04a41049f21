"""A model's score on the target, before the labels arrive."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from dre.decisions.expected import expected, some
from dre.decisions.metrics import find_metric
from dre.decisions.noise import Scatter, effective_groups, quantile, weighted_mean
from dre.decisions.predictions import Predictions
from dre.decisions.results import Estimate
from dre.features import as_frame

if TYPE_CHECKING:
    from dre.ratio.results import RatioFit

ASSUMPTION = "This assumes that the label depends on the features in the target as it does in the source."


def estimate_from_predictions(
    source_predictions: Predictions,
    labels: ArrayLike,
    target_predictions: Predictions,
    source: Any,
    target: Any,
    metric: str,
    ratio: "RatioFit",
    target_labels: ArrayLike | None = None,
    random_state: int | None = None,
) -> Estimate:
    """Estimate the target score from a model's outputs. Source rows without a label are skipped."""
    chosen, seed = find_metric(metric), random_state or 0
    answers, later = chosen.read((labels, source_predictions), (target_labels, target_predictions))
    rows = np.flatnonzero(answers.known)
    rows, others = rows[some(len(rows), 100_000, seed)], some(len(later.known), 100_000, seed)
    answers, weights, sampling = answers.take(rows), ratio.weights[rows], ratio.source.take(rows)
    scores = chosen.around(answers, weights)(answers)
    x, z = (
        np.column_stack([ratio.model.schema.matrix(as_frame(table).iloc[index]), said.predicted, said.probabilities])
        for table, index, said in ((source, rows, answers), (target, others, later.take(others)))
    )
    own, other = expected(x, scores, sampling, z, seed)
    bias, error = weighted_mean(scores - own, weights, sampling)
    value = np.average(other, weights=ratio.target.weight[others]) + bias
    noise = Scatter.of(scores - own, weights, sampling).of_sum(
        ratio.target.weight / ratio.target.weight.sum(), ratio.target
    )
    half = quantile(effective_groups(weights, sampling)) * np.sqrt(error**2 + noise)
    value, low, high = np.clip([value, value - half, value + half], *chosen.bounds).tolist()
    return Estimate(metric, value, low, high, chosen.value(answers, sampling.weight), ASSUMPTION)
