"""The rows of one sample on which an estimate is worked out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dre.decisions.answers import Answers
from dre.decisions.expected import Features, some
from dre.features import Schema
from dre.folds import Sampling

# A larger table is sampled, and the interval allows for it. Its noise is by then far below any doubt about the shift.
MAX_ROWS = 60_000
MAX_CELLS = 5_000_000


@dataclass(frozen=True)
class Side:
    """All rows of a sample or, of a large one, random rows with a label and random rows without.

    Attributes:
        places: Where the rows are in the table.
        stands_for: How many of the table's rows each one stands for.
        weights: Under these, the rows stand for the target.
        expected: The score to expect of each, once that is forecast.
    """

    places: np.ndarray
    stands_for: np.ndarray
    answers: Answers
    features: Features
    sampling: Sampling
    weights: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(
        cls, table: Any, schema: Schema, answers: Answers, sampling: Sampling, weights: np.ndarray, seed: int
    ) -> Self:
        limit = min(MAX_ROWS, MAX_CELLS // len(schema.of("ratio")))
        places, stands_for = by_labelling(answers.known, weights > 0, limit, seed)
        features, unknown = Features.of(table, schema, places), np.full(len(places), np.nan)
        weights = weights[places] * stands_for
        return cls(places, stands_for, answers.take(places), features, sampling.take(places), weights, unknown)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    @property
    def sampling_noise(self) -> float:
        """The variance that taking only these rows adds to the mean of a quantity of variance 1."""
        return float((1 - 1 / self.stands_for) @ self.shares**2)

    def mean(self, values: np.ndarray) -> float:
        return float(self.shares @ values)

    def variance(self, values: np.ndarray) -> float:
        return self.mean((values - self.mean(values)) ** 2)

    def take(self, rows: np.ndarray) -> Self:
        parts = vars(self).values()
        return type(self)(*(part[rows] if isinstance(part, np.ndarray) else part.take(rows) for part in parts))


def by_labelling(labelled: np.ndarray, counts: np.ndarray, limit: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows that count, at most `limit` with a label and as many without; and how many each stands for."""
    kinds = [np.flatnonzero(counts & kind) for kind in (labelled, ~labelled)]
    picked = [rows[some(len(rows), limit, seed)] for rows in kinds]
    stands_for = [np.full(len(few), len(rows) / max(len(few), 1)) for rows, few in zip(kinds, picked, strict=True)]
    return np.concatenate(picked), np.concatenate(stands_for)
