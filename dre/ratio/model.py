"""A fitted ratio: what is saved, and what predicts. It holds no rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dre.features import Schema, as_frame
from dre.models.linear import Model, evaluate
from dre.models.rows import Rows, Scales
from dre.threads import in_parallel

# Scales are learnt from this many rows, and long tables are encoded and predicted in parts of this many.
SCALE_ROWS, PART_ROWS = 50_000, 100_000


@dataclass(frozen=True)
class Encoder:
    """From a table to `Rows`. Columns are put in an order set by their content, so that theirs does not matter."""

    schema: Schema
    order: np.ndarray
    scales: Scales

    @classmethod
    def learn(cls, schema: Schema, values: np.ndarray) -> Self:
        levels = np.array([len(column.levels) if column.kind == "category" else 0 for column in schema.of("ratio")])
        order = np.lexsort([*values[:, :256].argsort(axis=1, kind="stable").T, levels])
        return cls(schema, order, Scales.learn(values[order, :SCALE_ROWS], levels[order]))

    @property
    def names(self) -> list[str]:
        columns = self.schema.of("ratio")
        return [columns[j].name for j in self.order]

    def encode(self, values: np.ndarray) -> Rows:
        if values.shape[1] <= PART_ROWS:
            return self.scales.encode(values[self.order])
        parts = in_parallel(self.encode, np.array_split(values, values.shape[1] // PART_ROWS + 1, axis=1))
        return Rows(self.scales, *(np.hstack([getattr(part, name) for part in parts]) for name in ("z", "bins")))


@dataclass(frozen=True)
class Blend:
    """A weighted sum of the outputs of some models."""

    parts: tuple[tuple[Model, np.ndarray], ...]

    def __call__(self, rows: Rows) -> np.ndarray:
        return sum((shares[None] @ model(rows) for model, shares in self.parts), np.zeros((1, len(rows)), np.float32))


@dataclass(frozen=True)
class Finish:
    """From a log-ratio to a weight: hold it to the range seen, scale it, temper it, and cap it."""

    low: float
    high: float
    scale: float
    relative: float = 0.0
    rescale: float = 1.0
    cap: float = np.inf

    @classmethod
    def fit(cls, f: np.ndarray, weight: np.ndarray, high: float, relative: float, cap: float | None) -> Self:
        """The finish under which the source rows, with log-ratios `f`, have a mean of 1."""
        low = high - 60
        scale = 1 / np.average(cls(low, high, 1.0)(f), weights=weight)
        ratio, rescale, cap = cls(low, high, scale, relative)(f), 1.0, cap or np.inf
        # Capping takes weight away, and scaling it back pushes more rows over the cap.
        for _ in range(100):
            over = ratio * rescale > cap
            rescale, before = (
                (weight.sum() - weight[over].sum() * min(cap, 1e300)) / (weight @ (ratio * ~over)),
                rescale,
            )
            if rescale == before:
                break
        return cls(low, high, scale, relative, rescale, cap)

    def __call__(self, f: np.ndarray) -> np.ndarray:
        ratio = self.scale * np.exp(f.astype(float).clip(self.low, self.high) - self.high)
        return np.minimum(self.rescale * ratio / (self.relative * ratio + 1 - self.relative), self.cap)


@dataclass(frozen=True)
class RatioModel:
    encoder: Encoder
    blend: Blend
    finish: Finish

    @property
    def schema(self) -> Schema:
        return self.encoder.schema

    def predict(self, rows: Any) -> np.ndarray:
        """p_target / p_source at each row, whatever other rows come with it."""
        frame = as_frame(rows)
        if len(frame) > PART_ROWS:
            parts = (frame.iloc[start : start + PART_ROWS] for start in range(0, len(frame), PART_ROWS))
            return np.concatenate(in_parallel(self.predict, parts))
        return self.finish(evaluate(self.blend, self.encoder.encode(self.schema.matrix(frame).T))[0])
