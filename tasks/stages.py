"""The stages of a run, as tasks."""

import logging

from dre.pipeline import run, training
from dre.pipeline.accounts import Account
from dre.pipeline.goal import Goal
from dre.pipeline.holdout import Holdout
from dre.pipeline.model import Model
from dre.pipeline.outcome import Comparison, Outcome
from dre.pipeline.samples import Samples, read_samples
from dre.pipeline.study import Study
from dre.pipeline.training import Candidate
from dre.pipeline.words import describe_columns
from dre.ratio.problem import Problem
from dre.ratio.results import RatioFit
from dre.ratio.search import Entry, search
from dre.report import render_report
from dre.settings import Settings
from dre.tasks.base import reading_step, step

log = logging.getLogger(__name__)


@reading_step()
def load_tables(settings: Settings) -> Samples:
    log.info("Reading the tables")
    return read_samples(settings)


@step()
def diagnose_shift(samples: Samples, settings: Settings) -> tuple[Problem, Goal, Outcome]:
    if settings.window:
        log.info("Source: %s\nTarget: %s", samples.source_name, samples.target_name)
    log.info("Testing %s for shift", samples)
    problem, goal, outcome = run.begin(samples, settings)
    log.info("%s", describe_columns(problem.schema))
    return problem, goal, outcome


@step("search-{method}")
def search_method(problem: Problem, method: str) -> list[Entry]:
    log.info("Searching the %s method", method)
    return search(problem, method)


@step()
def select_weights(problem: Problem, searches: list[list[Entry]], settings: Settings) -> RatioFit:
    log.info("Selecting the weights")
    return run.weigh(problem, searches, settings)


@step()
def hold_out_rows(samples: Samples, fit: RatioFit, goal: Goal, settings: Settings) -> tuple[Study, Holdout | None]:
    return run.set_up(samples, fit, goal, settings)


@step("compare-{name}")
def compare_weights(study: Study, holdout: Holdout | None, name: str, settings: Settings) -> Comparison:
    return training.compare(study, holdout, name, settings)


@step()
def train_model(study: Study, holdout: Holdout | None, settings: Settings) -> Candidate:
    log.info("Training and comparing models" if holdout else "Judging the predictions")
    return training.train(study, holdout, settings)


@step()
def evaluate(outcome: Outcome, study: Study, comparisons: list[Comparison], candidate: Candidate) -> Outcome:
    return run.conclude(outcome, study, comparisons, candidate)


@step()
def challenge_champion(
    outcome: Outcome,
    candidate: Candidate,
    champion: Model | None,
    study: Study,
    holdout: Holdout | None,
    settings: Settings,
) -> tuple[Outcome, Model]:
    return run.promote(outcome, candidate, champion, study, holdout, settings)


@step()
def widen_intervals(
    outcome: Outcome, candidate: Candidate, served: Model | None, study: Study, accounts: list[Account]
) -> Outcome:
    return run.reckon(outcome, candidate, served, study, accounts)


@step()
def write_report(outcome: Outcome, samples: Samples) -> str:
    log.info("Writing the report")
    return render_report(outcome, samples.source, samples.target)
