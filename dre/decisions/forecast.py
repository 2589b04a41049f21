"""The score to expect of each row, given its features and what the model said about it."""

from dataclasses import replace

import numpy as np

from dre.decisions.expected import Guesser, blend
from dre.decisions.metrics import Answers, RowScores
from dre.decisions.sides import Side

# The label of a regression is imagined at this many quantiles of its noise.
QUANTILES = 16
# With more classes, imagining each one costs more than it tells.
MAX_IMAGINED_CLASSES = 10
# No row's noise is taken to be less than this share of the usual.
LEAST_NOISE = 0.1


def forecast(scores: RowScores, source: Side, target: Side, seed: int) -> tuple[Side, Side]:
    """Both sides with the score to expect of each row, learnt from the source's labels.

    It blends direct guesses of the score with the score that a model of the label implies. The latter sees that a
    wild prediction must be a large error, even where the source has no such row.
    """
    rows, seen = source.answers.followed_by(target.answers), scores(source.answers)
    features = source.features.followed_by(target.features).beside(rows.predicted, coded=bool(rows.classes))
    guesser = Guesser.of(features.beside(*_confidence(rows)), source.sampling, seed, seen)
    if not rows.classes:
        implied = [_implied_by_noise(scores, rows, source.answers.actual, guesser)]
    elif 0 < rows.probabilities.shape[1] <= MAX_IMAGINED_CLASSES:
        claimed = np.sum([rows.probabilities[:, k] * scores(rows.supposing(k)) for k in range(rows.classes)], axis=0)
        # Learning only what the model's own claim gets wrong is easier than learning the score afresh.
        implied = [claimed, claimed + guesser.smooth(seen - claimed[: len(seen)])]
    else:
        implied = []
    expected = guesser.smooth(seen, *implied)
    return replace(source, expected=expected[: len(seen)]), replace(target, expected=expected[len(seen) :])


def _confidence(rows: Answers) -> list[np.ndarray]:
    if not rows.probabilities.shape[1]:
        return []
    each = list(rows.probabilities.T[1:]) if rows.classes <= MAX_IMAGINED_CLASSES else []
    return [rows.probabilities.max(axis=1), *each]


def _implied_by_noise(scores: RowScores, rows: Answers, labels: np.ndarray, guesser: Guesser) -> np.ndarray:
    """The mean score if the label is a guessed centre plus noise of a guessed size."""
    errors = labels - rows.predicted[: len(labels)]
    bias = blend([guesser.trees(labels) - rows.predicted, guesser.lines(errors)], errors)
    noise = errors - bias[: len(labels)]
    size = guesser.smooth(np.abs(noise)).clip(LEAST_NOISE * np.abs(noise).mean() or 1.0)
    steps = np.quantile(noise / size[: len(labels)], (np.arange(QUANTILES) + 0.5) / QUANTILES)
    return np.mean([scores(replace(rows, actual=rows.predicted + bias + size * step)) for step in steps], axis=0)
