"""The run's own model, and the models that only serve to compare sets of weights."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dre.decisions import Choice, Estimate, Predictions, TargetRows, choose_training, fit_weighted
from dre.features import Schema
from dre.pipeline.estimators import PREFIX, blaming, make_estimator
from dre.pipeline.goal import Goal
from dre.pipeline.holdout import COMPARED_ROWS, Holdout, at_most
from dre.pipeline.memory import Memory
from dre.pipeline.model import Predictor
from dre.pipeline.outcome import Comparison, Training
from dre.pipeline.study import Study
from dre.ratio.results import MethodFit, RatioFit
from dre.ratio.selection import NO_WEIGHTS, SELECTED
from dre.settings import Settings
from dre.shift.trust import effective_size


@dataclass(frozen=True, repr=False, eq=False)
class Candidate:
    """The model that a run is about, and what it said of the target. A prediction column has no predictor."""

    said: Predictions
    estimate: Estimate
    real: float | None
    predictor: Predictor | None = None
    training: Training | None = None


def weight_sets(fit: RatioFit) -> dict[str, MethodFit]:
    """Each method's weights, then the selected ones, then none."""
    methods = {name: method for name, method in fit.methods.items() if name != NO_WEIGHTS}
    return methods | {SELECTED: fit.best, NO_WEIGHTS: fit.methods[NO_WEIGHTS]}


def compare(study: Study, holdout: Holdout | None, name: str, settings: Settings) -> Comparison:
    """Train with one set of weights in full, and estimate the target score with the selected ones, like every other."""
    method = weight_sets(study.fit)[name]
    comparison = Comparison(name, method.score, effective_size(method.weights), method.seconds)
    if holdout is None:
        return comparison
    labelled = np.flatnonzero(study.target_labels.notna())
    train, held, target, known = (
        at_most(rows, COMPARED_ROWS, study.seed)
        for rows in (holdout.train, holdout.held, np.arange(len(study.target)), labelled)
    )
    predictor = _fit(study, train, method.weights, {}, settings)
    judge, truth = study.take(target=target), study.take(target=known)
    said = predictor.predict(study.source.iloc[held]), predictor.predict(judge.target)
    real = truth.real(predictor.predict(truth.target)) if len(known) else None
    return replace(comparison, estimate=judge.estimate(held, *said, checked=False), real=real)


def train(study: Study, holdout: Holdout | None, settings: Settings) -> Candidate:
    """Choose how to train, judge that recipe on rows that had no part in the choice, then fit it on all rows."""
    schema = study.fit.model.schema
    if holdout is None:
        source, target = study.goal.given_predictions(study.source, study.target)
        estimate = study.estimate(np.arange(len(source)), source, target, checked=True)
        return Candidate(target, estimate, study.real(target))

    choice = _choose(study, holdout.train, settings)
    weights = study.fit.source.weight * study.fit.ratio**choice.exponent

    labelled = np.sort(np.concatenate([holdout.train, holdout.held]))
    twin, final = (_fit(study, part, weights, choice.params, settings) for part in (holdout.train, labelled))
    twin_memory, memory = Memory.of(study.source, schema, holdout.train, labelled)
    time = study.fit.source.time
    newest = None if time is None else float(np.fmax.reduce(time[labelled]))
    predictor = replace(final, memory=memory, twin=replace(twin, memory=twin_memory), newest=newest)

    said = final.predict(study.target)
    estimate = estimate_refitted(study, holdout.held, twin, said)
    params = {
        name if name in settings.grid else name.removeprefix(PREFIX): value for name, value in choice.params.items()
    }
    forward = time is not None
    training = Training(settings.model, replace(choice, params=params), len(labelled), len(holdout.held), forward)
    return Candidate(said, estimate, study.real(said), predictor, training)


def estimate_refitted(study: Study, rows: np.ndarray, twin: Predictor, said: Predictions) -> Estimate:
    """The target score of the model that `said` this of the target, given a twin to which source `rows` are new."""
    held = twin.predict(study.source.iloc[rows])
    estimate = study.estimate(rows, held, said, checked=True)
    if estimate.check is None:
        return estimate
    # More rows make the model better than its twin, and that must not be read as a change in the labels.
    alike = study.estimate(rows, held, twin.predict(study.target), checked=True).check or estimate.check
    return replace(estimate, check=replace(estimate.check, p_value=alike.p_value))


def _choose(study: Study, rows: np.ndarray, settings: Settings) -> Choice:
    part = study.take(*(at_most(places, COMPARED_ROWS, study.seed) for places in (rows, np.arange(len(study.target)))))
    schema, fit = study.fit.model.schema, part.fit
    estimator, grid = make_estimator(settings.model, settings.grid, study.goal.task, len(part.source), study.seed)
    source = schema.frame(part.source)
    target = TargetRows.of(schema.frame(part.target), part.source, part.target, fit, study.seed)
    with blaming(settings.model, grid):
        return choose_training(estimator, source, part.labels, fit.ratio, fit.source, grid, study.seed, target=target)


def _fit(study: Study, rows: np.ndarray, weights: np.ndarray, params: dict, settings: Settings) -> Predictor:
    source, labels = study.source.iloc[rows], study.labels.iloc[rows]
    return fit_predictor(source, labels, weights[rows], study.fit.model.schema, study.goal, params, settings)


def fit_predictor(
    rows: pd.DataFrame,
    labels: pd.Series,
    weights: np.ndarray,
    schema: Schema,
    goal: Goal,
    params: dict,
    settings: Settings,
) -> Predictor:
    estimator, _ = make_estimator(settings.model, {}, goal.task, len(rows), settings.seed)
    with blaming(settings.model, settings.grid):
        fitted = fit_weighted(estimator.set_params(**params), schema.frame(rows), labels, weights)
    return Predictor(fitted, schema, goal.task, goal.positive)
