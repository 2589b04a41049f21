"""A model's score on the target, from its predictions and a fitted ratio."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dre.decisions.answers import Answers
from dre.decisions.forecast import forecast
from dre.decisions.labelled import MIN_LABELS, with_labels
from dre.decisions.labelling import LEAST_CHANCE, label_chances
from dre.decisions.metrics import Metric, UndefinedMetricError, find_metric
from dre.decisions.novelty import find_novelty
from dre.decisions.predictions import Predictions
from dre.decisions.results import Estimate, LabelCheck
from dre.decisions.sides import Side
from dre.decisions.unlabelled import Guess, without_labels
from dre.errors import InputError
from dre.folds import Sampling
from dre.ratio.overlap import HARMLESS_SHARE
from dre.ratio.problem import as_seed
from dre.ratio.results import RatioFit
from dre.threads import single_blas

# With fewer labelled source rows, the folds have next to nothing to learn from.
MIN_ROWS = 5

SAME_RELATION = (
    "This assumes that the label depends on the features in the target just as it does in the source. "
    "Only target labels can check that."
)
FAIR_LABELS = "This assumes that target rows without a label score like labelled ones with the same features."
ALL_LABELS = "Every target row has a label, so this score is measured and assumes nothing."


@single_blas()
def estimate_from_predictions(
    source_predictions: Predictions,
    labels: ArrayLike,
    target_predictions: Predictions,
    source: Any,
    target: Any,
    metric: str,
    ratio: RatioFit,
    target_labels: ArrayLike | None = None,
    random_state: Any = None,
) -> Estimate:
    """Estimate the target score. `ratio` is a fit of these rows. Source rows without a label are skipped."""
    chosen, seed, schema = find_metric(metric), as_seed(random_state), ratio.model.schema
    answers, later = chosen.read((labels, source_predictions), (target_labels, target_predictions))
    everyone = Side.of(source, schema, answers, ratio.source, ratio.weights, seed)
    after = Side.of(target, schema, later, ratio.target, ratio.target.weight, seed)
    before, reached, notes = _labelled_source(everyone, after, seed)
    covered = ratio.covered[after.places] & reached
    if (uncovered := after.mean(~covered)) <= HARMLESS_SHARE:
        # The ratio was fitted on these rows too, so the weights speak for them.
        covered[:] = True
    else:
        notes.append(f"No labelled source row is like {uncovered:.0%} of the target, so the interval is wider.")
    if chosen.needs_positive and answers.classes == 2 and source_predictions.classes is not None:
        notes.append(f"The positive class is {source_predictions.classes.tolist()[-1]!r}.")

    scores, before, after = forecast(chosen, before, after, seed)
    unweighed = 0.0
    if novelty := find_novelty(source, target, ratio):
        unweighed = novelty.variance(scores(before.answers), before.places)
        notes.append(novelty.note)
    guess = without_labels(chosen, scores, before, after, covered, unweighed)
    source_value = _measured(chosen, answers, ratio.source)
    estimate = Estimate(metric, *_bounded(guess, chosen), source_value, SAME_RELATION, notes=tuple(notes))
    if not after.answers.known.any():
        return estimate
    try:
        return _checked(estimate, guess, before, after, _measured(chosen, later, ratio.target), later, seed)
    except UndefinedMetricError as error:
        return replace(estimate, notes=(*notes, f"The target's labels are not used. {error}"))


def _labelled_source(source: Side, target: Side, seed: int) -> tuple[Side, np.ndarray, list[str]]:
    """The labelled source rows, weighted to stand for all; which target rows they reach; and any note on that."""
    known = source.answers.known
    if known.sum() < MIN_ROWS or len(np.unique(source.sampling.group[known])) < 2:
        raise InputError(f"An estimate needs {MIN_ROWS} labelled source rows, from two groups or periods. Add labels.")
    features = source.features.followed_by(target.features)
    chance = label_chances(features, known, source.stands_for, source.sampling, seed)
    if chance is None:
        return source.take(known), np.ones(len(target), bool), []
    source = replace(source, weights=source.weights / chance[: len(source)].clip(LEAST_CHANCE))
    note = "The source rows with a label differ from the rest, and are reweighted to stand for them."
    return source.take(known), chance[len(source) :] >= LEAST_CHANCE, [note]


def _checked(
    estimate: Estimate, guess: Guess, source: Side, target: Side, observed: float, answers: Answers, seed: int
) -> Estimate:
    """The estimate after the target's labels, on which the score is `observed`."""
    metric, known, count = find_metric(estimate.metric), target.answers.known, int(answers.known.sum())
    if count < MIN_LABELS and not known.all():
        note = f"The {count} target labels score {observed:.4g}. It takes {MIN_LABELS} to correct the estimate."
        return replace(estimate, notes=(*estimate.notes, note))
    # The first labels to arrive are no fair sample, so the clock counts among the features.
    features = target.features if target.sampling.time is None else target.features.beside(target.sampling.time)
    chance = label_chances(features, known, target.stands_for, Sampling.independent(len(target)), seed)
    corrected, p_value = with_labels(metric, source, target, np.ones(len(target)) if chance is None else chance, guess)
    value, low, high = [observed] * 3 if known.all() else _bounded(corrected, metric)
    changes = estimate.value - estimate.source_value, value - estimate.value
    check = LabelCheck(count, observed, estimate.value, estimate.low, estimate.high, *changes, p_value)
    notes = estimate.notes
    if chance is not None:
        notes += ("The target rows with a label differ from the rest, and are reweighted to stand for them.",)
    assumption = ALL_LABELS if known.all() else FAIR_LABELS
    return replace(estimate, value=value, low=low, high=high, assumption=assumption, check=check, notes=notes)


def _measured(metric: Metric, answers: Answers, sampling: Sampling) -> float:
    return metric.value(answers.take(answers.known), sampling.weight[answers.known])


def _bounded(guess: Guess, metric: Metric) -> tuple[float, float, float]:
    """A value beyond the bounds takes its interval back with it, so that the interval does not collapse."""
    value = float(np.clip(guess.value, *metric.bounds))
    low, high = np.clip(np.array([guess.low, guess.high]) + value - guess.value, *metric.bounds).tolist()
    return value, low, high
