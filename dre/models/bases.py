"""Bases that are fixed before the fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dre.models.rows import Rows

# A centre stands for at least this many rows, so that a saved model holds no row.
SMALLEST_CLUSTER = 3
# Directions of the kernel matrix below this share of the largest are rounding noise in single precision.
SPECTRUM_FLOOR = 1e-4


@dataclass(frozen=True)
class Linear:
    columns: tuple[int, ...]
    ranked: bool = False

    def __call__(self, rows: Rows) -> np.ndarray:
        return rows.dense(self.columns, ranked=self.ranked)


@dataclass(frozen=True)
class Quadratic:
    """The columns, and all products of two of the numbers among them."""

    columns: tuple[int, ...]

    def __call__(self, rows: Rows) -> np.ndarray:
        x = rows.dense(self.columns)
        first, second = np.triu_indices(sum(not rows.scales.levels[j] for j in self.columns))
        return np.concatenate([x, x[first] * x[second] / 2])


def squared_distances(centres: np.ndarray, x: np.ndarray) -> np.ndarray:
    """From each centre to each point. Both are coordinates × points."""
    distances = (-2 * centres.T) @ x
    distances += (x * x).sum(axis=0)
    distances += (centres * centres).sum(axis=0)[:, None]
    return distances


def cluster_centres(x: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Up to `count` centres, from a few k-means steps on a small draw."""
    x = x[:, np.random.default_rng(seed).permutation(x.shape[1])[: max(10 * count, 500)]]
    centres = x[:, : max(1, min(count, x.shape[1] // (2 * SMALLEST_CLUSTER)))]
    for _ in range(3):
        member = squared_distances(centres, x).argmin(axis=0) == np.arange(centres.shape[1])[:, None]
        member = member[member.sum(axis=1) >= SMALLEST_CLUSTER].astype(x.dtype)
        centres = x @ member.T / member.sum(axis=1)
    return centres


@dataclass(frozen=True)
class Nystrom:
    """Features φ with φ(x)ᵀφ(y) ≈ exp(−|x − y|² / 2 width²), exact on the span of the centres."""

    centres: np.ndarray
    width: float
    whitening: np.ndarray

    @classmethod
    def around(cls, centres: np.ndarray, width: float, floor: float = SPECTRUM_FLOOR) -> Self:
        values, vectors = np.linalg.eigh(np.exp(squared_distances(centres, centres).astype(float) / (-2 * width**2)))
        keep = values > floor * values[-1]
        return cls(centres, width, (vectors[:, keep] / np.sqrt(values[keep])).T.astype(centres.dtype))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        kernel = squared_distances(self.centres, x)
        kernel *= -0.5 / self.width**2
        # Without the floor, far points give denormal numbers, which are very slow.
        return self.whitening @ np.exp(np.maximum(kernel, -40, out=kernel), out=kernel)


@dataclass(frozen=True)
class Kernel:
    coordinates: Linear
    features: Nystrom

    @classmethod
    def learn(cls, coordinates: Linear, rows: Rows, centres: int, width: float, seed: int) -> Self:
        """`width` is a multiple of the rows' own spread."""
        x = coordinates(rows)
        spread = float(np.sqrt(x.var(axis=1).sum())) or 1.0
        return cls(coordinates, Nystrom.around(cluster_centres(x, centres, seed), width * spread))

    def __call__(self, rows: Rows) -> np.ndarray:
        return self.features(self.coordinates(rows))
