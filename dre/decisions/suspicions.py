"""Signs that the labels are not what they seem: a column gives them away, or the missing ones show a pattern."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dre.decisions.expected import Features, some
from dre.decisions.labelling import label_chances
from dre.decisions.labels import as_labels, infer_task, numbers, plain
from dre.decisions.sides import by_labelling
from dre.features import Schema, sampling
from dre.features.frames import listed
from dre.folds import FOLDS, Sampling

# Enough rows to see a leak or a pattern, and few enough to look at 500 columns.
MAX_ROWS = 5_000
# With fewer rows, or fewer outside the commonest label, one of many columns may fit by chance.
MIN_ROWS, MIN_OTHERS = 50, 10
# The share of the label's variance that one column must explain. Honest features come near it for a number
# (distance and flying time), and hardly ever for a class.
SUSPICIOUS = {"regression": 0.99, "classification": 0.8}
# Only the commonest classes are told apart, which bounds the cost.
MAX_CLASSES = 20
MAX_STEPS, ROWS_A_STEP = 64, 5


def label_notes(source: Any, labels: ArrayLike, schema: Schema) -> list[str]:
    """Sentences that name a column which predicts the label suspiciously well, and say which labels are missing."""
    series = as_labels(labels)
    # The source stands in for the target, which has no part in this.
    drawn = sampling(source, source, replace(schema, roles=replace(schema.roles, target_weight=None)))[0]
    return [*_leaks(source, series, schema, drawn), *_missing(source, series.notna().to_numpy(), schema, drawn)]


def _leaks(source: Any, labels: pd.Series, schema: Schema, drawn: Sampling) -> list[str]:
    rows = np.flatnonzero(labels.notna())
    rows = rows[some(len(rows), MAX_ROWS, 0)]
    labels = labels.iloc[rows]
    if len(rows) < MIN_ROWS or len(rows) - labels.value_counts().max() < MIN_OTHERS:
        return []
    task = infer_task(labels)
    if task == "regression":
        # Ranks, so that neither a skewed label nor an outlier hides a leak or fakes one.
        truth = pd.Series(numbers(labels)).rank().to_numpy()[:, None]
    else:
        common = labels.value_counts().index[:MAX_CLASSES].tolist()
        truth = np.column_stack([plain(labels) == name for name in common]).astype(float)
    explained = _explained(Features.of(source, schema, rows, "model"), truth, drawn.take(rows))
    return [
        f"Column {column.name!r} alone explains {share:.1%} of the label's variation. "
        "If it is only known once the label is, leave it out (--ignore)."
        for column, share in zip(schema.of("model"), explained, strict=True)
        if share >= SUSPICIOUS[task]
    ]


def _missing(source: Any, known: np.ndarray, schema: Schema, drawn: Sampling) -> list[str]:
    if known.all():
        return []
    note = f"{(~known).sum():,} of {len(known):,} source rows have no label, and are left out of training and scoring."
    rows, stands_for = by_labelling(known, drawn.weight > 0, MAX_ROWS, 0)
    features, known, drawn = Features.of(source, schema, rows), known[rows], drawn.take(rows)
    if label_chances(features, known, stands_for, drawn, 0) is None:
        return [note]
    explained = _explained(features, known[:, None].astype(float), drawn)
    strongest = [j for j in np.argsort(-explained)[:3] if explained[j] > explained.max() / 2]
    names = listed(schema.of("ratio")[j].name for j in strongest) or "the features"
    return [f"{note} They are not missing at random: it depends on {names}, so the rest may mislead."]


def _explained(features: Features, truth: np.ndarray, drawn: Sampling) -> np.ndarray:
    """For each column, the share of the variance of `truth` that a step function of it explains on held-out rows."""
    fold, truth = drawn.folds(0), truth - truth.mean(axis=0)
    shares = []
    for values, coded in zip(features.values.T, features.coded, strict=True):
        step = pd.factorize(values if coded else _steps(values), use_na_sentinel=False)[0]
        cell = step * FOLDS + fold
        sums = np.stack(
            [np.bincount(cell, column, (step.max() + 1) * FOLDS) for column in (np.ones(len(cell)), *truth.T)]
        )
        others = sums.reshape(len(sums), -1, FOLDS).sum(axis=2)[:, step] - sums[:, cell]
        guess = others[1:] / others[0].clip(1)
        shares.append(1 - ((truth - guess.T) ** 2).sum() / (truth**2).sum())
    return np.array(shares)


def _steps(values: np.ndarray) -> np.ndarray:
    """Steps with equally many rows, and one for what is missing."""
    count = min(MAX_STEPS, len(values) // ROWS_A_STEP)
    return np.ceil(pd.Series(values).rank(pct=True).to_numpy() * count)
