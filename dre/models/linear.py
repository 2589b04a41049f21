"""log r = θ₀ + θᵀξ(x), for any basis ξ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dre.models.losses import Loss
from dre.models.newton import newton
from dre.models.rows import Rows, Sample

# Rows in; features × rows out. A fitted model has the same form, with a log-ratio for each of its candidates.
Basis = Callable[[Rows], np.ndarray]
Model = Basis

# Next to nothing, but it keeps the equations solvable when one side has no weight left.
INTERCEPT_PENALTY = 1e-3


def expand(bases: Sequence[Basis], rows: Rows) -> np.ndarray:
    """The constant, then the features of each basis."""
    return np.concatenate([np.ones((1, len(rows)), np.float32), *(basis(rows) for basis in bases)], dtype=rows.z.dtype)


def evaluate(model: Model, rows: Rows) -> np.ndarray:
    """The model's outputs at any number of rows, in bounded memory."""
    return np.concatenate([model(block) for _, block in rows.blocks()], axis=1, dtype=rows.z.dtype)


@dataclass(frozen=True)
class LogLinear:
    bases: tuple[Basis, ...]
    theta: np.ndarray

    def __call__(self, rows: Rows) -> np.ndarray:
        return self.theta @ expand(self.bases, rows)


def fit_path(basis: Basis, sample: Sample, loss: type[Loss], penalties: Sequence[float]) -> LogLinear:
    """A candidate for each ridge penalty, the strongest first, each started from the one before."""
    features, objective = expand([basis], sample.rows), loss.of(sample)
    path: list[np.ndarray] = []
    for penalty in penalties:
        ridge = np.r_[INTERCEPT_PENALTY, np.full(len(features) - 1, penalty)]
        path.append(newton(features, objective, ridge, path[-1] if path else None))
    return LogLinear((basis,), np.array(path, np.float32))
