"""The stages of a run that are not the ratio's own, and the whole run in memory."""

from collections.abc import Sequence
from dataclasses import replace

from dre.decisions import label_notes
from dre.features.clock import Clock
from dre.methods import METHODS
from dre.pipeline.accounts import Account, keyed, open_account, record_of
from dre.pipeline.forecasts import KEPT, OWN, Forecast
from dre.pipeline.goal import Goal, set_goal
from dre.pipeline.holdout import Holdout, hold_out
from dre.pipeline.model import Model
from dre.pipeline.outcome import Comparison, Outcome
from dre.pipeline.promotion import decide
from dre.pipeline.samples import Samples
from dre.pipeline.study import Study
from dre.pipeline.training import Candidate, compare, train, weight_sets
from dre.ratio.problem import Problem
from dre.ratio.results import RatioFit
from dre.ratio.steps import prepare, refit, search, select
from dre.settings import Settings
from dre.spans import Span


def run_in_memory(
    samples: Samples,
    settings: Settings,
    champion: Model | None = None,
    accounts: Sequence[Account] = (),
    *,
    comparing: bool = True,
) -> tuple[Outcome, Model | None]:
    """All that the flow computes, with no Prefect, MLflow or files. The model is None if nothing was trained.

    Without `comparing`, the work that only puts the methods side by side is left out. No other result changes.
    """
    problem, goal, outcome = begin(samples, settings)
    if outcome.diagnosis.verdict == "no-overlap":
        return outcome, None
    # With no shift, no method is selected whatever it finds.
    methods = METHODS if comparing or outcome.diagnosis.verdict == "shift" else ()
    fit = weigh(problem, [search(problem, name) for name in methods], settings)
    study, holdout = set_up(samples, fit, goal, settings)
    comparisons = [compare(study, holdout, name, settings) for name in weight_sets(fit) if comparing]
    candidate, model = train(study, holdout, settings), None
    outcome = conclude(outcome, study, comparisons, candidate)
    if candidate.predictor:
        outcome, model = promote(outcome, candidate, champion, study, holdout, settings)
    return reckon(outcome, candidate, model, study, accounts), model


def begin(samples: Samples, settings: Settings) -> tuple[Problem, Goal, Outcome]:
    """Read the columns and test for shift. With no overlap, this outcome is already the run's last word."""
    problem = prepare(samples.source, samples.target, settings.roles, settings.seed)
    goal = set_goal(samples, problem.schema, settings)
    if settings.time and settings.max_age:
        # A span that does not fit the clock would otherwise fail only once there is a champion.
        Clock.of(samples.source, settings.time).moved(0, Span.parse(settings.max_age))
    outcome = Outcome(
        settings.name,
        samples.source_name,
        samples.target_name,
        len(samples.source),
        len(samples.target),
        problem.schema,
        problem.diagnosis,
        goal.task,
        goal.metric,
        by_clock=samples.arrived is not None,
        notes=samples.notes,
        sampled_from=samples.sampled_from,
    )
    return problem, goal, outcome


def weigh(problem: Problem, searches: list, settings: Settings) -> RatioFit:
    return refit(problem, select(problem, searches), settings.max_weight, settings.relative)


def set_up(samples: Samples, fit: RatioFit, goal: Goal, settings: Settings) -> tuple[Study, Holdout | None]:
    """A prediction column needs no holdout, as nothing is trained."""
    study = Study(
        samples.source,
        samples.target,
        goal.labels(samples.source),
        goal.labels(samples.target),
        fit,
        goal,
        settings.seed,
    )
    return study, None if settings.prediction else hold_out(study)


def conclude(outcome: Outcome, study: Study, comparisons: Sequence[Comparison], candidate: Candidate) -> Outcome:
    return replace(
        outcome,
        diagnosis=study.fit.diagnosis,
        fit=study.fit,
        comparisons=tuple(comparisons),
        estimate=candidate.estimate,
        real=candidate.real,
        target_labels=int(study.target_labels.notna().sum()),
        training=candidate.training,
        notes=(*outcome.notes, *label_notes(study.source, study.labels, outcome.schema)),
    )


def promote(
    outcome: Outcome,
    candidate: Candidate,
    champion: Model | None,
    study: Study,
    holdout: Holdout | None,
    settings: Settings,
) -> tuple[Outcome, Model]:
    """The model to serve from now on: always the new ratio, with whichever predictor is better."""
    assert candidate.predictor is not None and holdout is not None
    promotion = decide(candidate.predictor, champion.predictor if champion else None, study, holdout, settings)
    predictor = champion.predictor if champion and not promotion.promoted else candidate.predictor
    return replace(outcome, promotion=promotion), Model(study.fit.model, predictor)


def reckon(
    outcome: Outcome, candidate: Candidate, served: Model | None, study: Study, accounts: Sequence[Account]
) -> Outcome:
    """Keep what was said of the target and, with a key, widen the intervals by the misses of earlier `accounts`."""
    promotion, said, key = outcome.promotion, {OWN: candidate.said}, outcome.schema.roles.key
    if served and promotion and not promotion.promoted:
        said[KEPT] = replace(served.predictor, positive=study.goal.positive).predict(study.target)
    outcome = replace(outcome, forecast=(forecast := Forecast(study.goal, study.fit.target.weight, said)))
    if key is None:
        return outcome
    record = record_of(accounts, study.goal)
    if promotion and promotion.kept:
        promotion = replace(promotion, kept=promotion.kept.widened(record))
    outcome = replace(outcome, estimate=candidate.estimate.widened(record), promotion=promotion)
    if known := keyed(forecast, study):
        return replace(outcome, forecast=known, account=open_account(known, candidate.estimate, study))
    note = (
        f"The key {key!r} does not tell the target's rows from each other and from the source's, so no predictions "
        "are kept for late labels. Give each row a key of its own."
    )
    return replace(outcome, notes=(*outcome.notes, note))
