"""What a run comes to, and what to do about it, in plain words."""

from dataclasses import dataclass

from dre.decisions import METRICS, Estimate
from dre.pipeline.outcome import Outcome
from dre.ratio.verdict import NOTABLE_SHARE
from dre.report.text import number, percent
from dre.shift.diagnosis import listing


@dataclass(frozen=True)
class Step:
    """A short instruction, and the finding behind it."""

    action: str
    why: str


def headline(outcome: Outcome) -> str:
    if outcome.diagnosis.verdict == "no-overlap":
        return "The target lies outside the source"
    if outcome.diagnosis.verdict == "shift":
        return "The data have shifted" + ", and so has the label" * _has_moved(outcome)
    return "The features have not shifted, but the label has" if _has_moved(outcome) else "No shift was found"


def advise(outcome: Outcome) -> list[Step]:
    """The steps in the order to take them."""
    if outcome.diagnosis.verdict == "no-overlap":
        return _without_overlap(outcome)
    steps = [_expect(outcome), _relabel(outcome), _doubt(outcome), _serve(outcome), _weigh(outcome), _label(outcome)]
    return [step for step in steps if step]


def _has_moved(outcome: Outcome) -> bool:
    return bool(outcome.estimate and outcome.estimate.check and outcome.estimate.check.moved)


def _without_overlap(outcome: Outcome) -> list[Step]:
    names = listing(outcome.diagnosis.drivers) or "the columns below"
    return [
        Step(
            "Do not count on your model's source score.",
            "This run wrote no weights, estimated no score, and trained and promoted nothing.",
        ),
        Step(f"Check how the target fills {names}.", "A change of units, of codes or a broken feed looks like this."),
        Step(
            "Leave out a column that only tells the tables apart.",
            "Use --ignore, or --model-only if the model still needs it. Then run again.",
        ),
        Step("If the difference is real, label rows like the target's.", "Add them to the source."),
    ]


def _expect(outcome: Outcome) -> Step | None:
    """The score of the predictor that will be used, which is the old one if the new one was not promoted."""
    estimate, whose = outcome.estimate, ""
    if outcome.promotion and not outcome.promotion.promoted:
        estimate = outcome.promotion.kept or estimate
        whose = (
            " This is for the old predictor, which stays in service."
            if outcome.promotion.kept
            else " This is for the new predictor, which is not in service."
        )
    if estimate is None:
        return None
    return Step(
        f"Expect a target {METRICS[estimate.metric].title} of about {number(estimate.value, 3)}.",
        f"The 95% interval is {number(estimate.low)} to {number(estimate.high)}. {_against_source(estimate)}{whose}",
    )


def _against_source(estimate: Estimate) -> str:
    source = number(estimate.source_value)
    if estimate.low <= estimate.source_value <= estimate.high:
        return f"The source's {source} lies within it."
    better = (estimate.value > estimate.source_value) == METRICS[estimate.metric].higher_is_better
    return f"That is {'better' if better else 'worse'} than the source's {source}."


def _relabel(outcome: Outcome) -> Step | None:
    why = "The target's labels depend on the features in a way that the source's do not. Weights cannot mend that."
    return Step("Add labelled target rows to the source, and retrain.", why) if _has_moved(outcome) else None


def _doubt(outcome: Outcome) -> Step | None:
    diagnosis = outcome.diagnosis
    if diagnosis.reliable is False:
        why = "A few rows carry most of the weight. Cap it with --max-weight, or label more rows like the target's."
        return Step("Treat every weighted figure with care.", why)
    return None


def _serve(outcome: Outcome) -> Step | None:
    if outcome.promotion is None:
        return None
    if outcome.promotion.promoted:
        return Step("Use the new model.", f"It is now the champion. {outcome.promotion.reason}")
    return Step("Keep the old predictor.", f"It stays in service, with the new ratio. {outcome.promotion.reason}")


def _weigh(outcome: Outcome) -> Step:
    if outcome.diagnosis.verdict == "no-shift":
        return Step("Do not reweight.", "The test found no difference in the features for weights to correct.")
    if outcome.training is None:
        why = "They are in weights.csv. To learn whether training on them helps, run without --prediction."
        return Step("Use the weights to judge your model on source rows.", why)
    choice = outcome.training.choice
    if not choice.exponent:
        return Step("Train without the weights.", choice.reason)
    power = "" if choice.exponent == 1 else f" raised to the power {choice.exponent:g}"
    return Step(f"Train with the weights{power}, as this run did.", choice.reason)


def _label(outcome: Outcome) -> Step | None:
    if (share := outcome.diagnosis.uncovered_share) >= NOTABLE_SHARE:
        why = f"{percent(share)} of the target lies where the source has no rows, and weights say nothing of it."
        return Step("Label rows from the part that the source lacks.", why)
    if outcome.estimate and outcome.estimate.check is None:
        why = "Only labels can show whether the label still depends on the features as it did. The estimate assumes so."
        return Step("Label about 200 random target rows, if you can.", why)
    return None
