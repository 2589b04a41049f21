"""Each earlier estimate against the score that late labels gave: the record by which intervals widen."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dre.decisions import Estimate
from dre.decisions.results import Past
from dre.pipeline.forecasts import KEPT, OWN, Arrivals, Forecast
from dre.pipeline.goal import Goal
from dre.pipeline.identity import NO_KEY, Identity
from dre.pipeline.study import Study

# A target is scored once it has this share of the labels to be expected. The first to come are no fair sample.
ENOUGH = 0.8
# With this share, labels that have stopped coming are not waited for.
COMPLETE = 0.98
# If more of the target than this cannot be told from other rows, the key is no key.
MAX_AMBIGUOUS = 0.05
# The misses of this many periods count: enough to measure their spread, and few enough to follow a change.
RECORD = 52
# So many runs back, labels are still looked for: over a year of nightly runs.
LOOK_BACK = 400


@dataclass(frozen=True)
class Account:
    """One run's estimate, and what became of it. It holds no rows.

    Attributes:
        subject: What was estimated. Only estimates of the same thing share a record.
        target: A digest of the target's rows, so that a run that was repeated counts once.
        value: The estimate, with its interval in `low` and `high`: without target labels, and before any widening.
        expected: How many target rows will get a label, going by the source.
        labels: On how many labels `real` rests.
        kept_real: The real score of the older champion, if that stayed in service.
        closed: Whether labels have stopped coming.
    """

    subject: str
    target: str
    value: float
    low: float
    high: float
    expected: float
    labels: int = 0
    real: float | None = None
    kept_real: float | None = None
    closed: bool = False


def subject_of(goal: Goal) -> str:
    return repr((goal.label, goal.metric, str(goal.positive), goal.prediction))


def keyed(forecast: Forecast, study: Study) -> Forecast | None:
    """The forecast with the hash of each row that can be known again, or None if the key does not tell rows apart."""
    roles = study.fit.model.schema.roles
    assert roles.key is not None
    identity = Identity(roles.key, roles.time)
    hashes = pd.Series(identity.hashes(study.target))
    # Row numbers that start again in each file would fetch the labels of other rows.
    taken = identity.hashes(study.source)[study.labels.notna()]
    hashes[hashes.duplicated(keep=False) | hashes.isin(taken)] = NO_KEY
    clear = (hashes == NO_KEY).mean() <= MAX_AMBIGUOUS
    return replace(forecast, identity=identity, hashes=hashes.to_numpy()) if clear else None


def open_account(forecast: Forecast, estimate: Estimate, study: Study) -> Account:
    assert forecast.hashes is not None
    digest = hashlib.sha256(np.sort(forecast.hashes).tobytes()).hexdigest()[:16]
    expected = float((forecast.hashes != NO_KEY).sum() * study.labels.notna().mean())
    account = Account(subject_of(forecast.goal), digest, *estimate.without_labels, expected)
    return settle(account, forecast, Arrivals(study.target))


def settle(account: Account, forecast: Forecast, arrivals: Arrivals) -> Account:
    """The account with the real score, if enough labels have arrived. It stays open while more may come."""
    assert forecast.identity is not None and forecast.hashes is not None
    labels = arrivals.labels(forecast.goal, forecast.identity, forecast.hashes)
    count = int(labels.notna().sum())
    if count <= account.labels or count < ENOUGH * account.expected:
        # Fewer labels than before mean that these rows are leaving the tables.
        return replace(account, closed=count < account.labels or account.labels >= COMPLETE * account.expected)
    real, kept_real = (forecast.real(labels, forecast.said.get(whose)) for whose in (OWN, KEPT))
    return replace(account, labels=count, real=real, kept_real=kept_real, closed=count == len(labels))


def record_of(accounts: Iterable[Account], goal: Goal) -> list[Past]:
    """The latest estimates of this goal whose real score is known. `accounts` come oldest first."""
    past = {
        account.target: (account.value, (account.low, account.high), account.real)
        for account in accounts
        if account.subject == subject_of(goal) and account.real is not None
    }
    return list(past.values())[-RECORD:]
