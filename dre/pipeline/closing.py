"""What `dre run` says when it is done."""

from dre.decisions import METRICS, Estimate
from dre.pipeline.outcome import Outcome
from dre.pipeline.words import describe_shift
from dre.report.text import number


def describe_outcome(outcome: Outcome) -> str:
    """The closing summary: what shifted, which method won, what score to expect, and what is served."""
    lines = describe_shift(outcome.diagnosis, outcome.fit)
    if outcome.training:
        training = outcome.training
        chosen = f" Chosen: {training.choice.params}." if training.choice.params else ""
        lines.append(
            f"Model: {training.model} for {outcome.task}, on {training.rows:,} rows. {training.choice.reason}{chosen}"
        )
    if outcome.estimate:
        lines += _describe_score(outcome, outcome.estimate)
    lines += [f"Note: {note}" for note in outcome.notes]
    if promotion := outcome.promotion:
        version = f", now at version {outcome.version}," if outcome.version else ""
        serves = "the new predictor" if promotion.promoted else "the new ratio with the old predictor"
        lines.append(f"Champion: {outcome.name!r}{version} serves {serves}. {promotion.reason}")
        if kept := promotion.kept:
            lines.append(f"  Expect of the old predictor: {_interval(kept.value, kept.low, kept.high)}.")
    if outcome.fit is None:
        lines.append("No weights were written, and no model was trained or promoted.")
    return "\n".join(lines)


def _describe_score(outcome: Outcome, estimate: Estimate) -> list[str]:
    title, check = METRICS[estimate.metric].title, estimate.check
    source = f"against {number(estimate.source_value)} on the source"
    expected = _interval(estimate.value, estimate.low, estimate.high)
    if check:
        alone = _interval(check.unlabelled_value, check.unlabelled_low, check.unlabelled_high)
        lines = [
            f"Expected target {title}, without its labels: {alone}, {source}.",
            f"With them: {expected}.",
            f"  {check}",
        ]
    else:
        lines = [f"Expected target {title}: {expected}, {source}."]
    lines += [f"  {sentence}" for sentence in (estimate.assumption, *estimate.notes)]
    if outcome.real is not None and not check:
        lines.append(f"Real {title} on the {outcome.target_labels:,} labelled target rows: {number(outcome.real)}.")
    return lines


def _interval(value: float, low: float, high: float) -> str:
    return number(value) + (f" (95% interval {number(low)} to {number(high)})" if low < high else "")
