"""A fitted ratio: what is saved, and what predicts. It holds no rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dre.features import Schema, as_frame
from dre.models.linear import Model, evaluate
from dre.models.rows import Rows, Scales
from dre.ratio.finish import Finish
from dre.ratio.precision import on_grids
from dre.threads import in_parallel

# Scales are learnt from this many rows, and long tables are encoded and predicted in parts of this many.
SCALE_ROWS, PART_ROWS = 50_000, 100_000


@dataclass(frozen=True)
class Encoder:
    """From a table to `Rows`. Columns are put in an order set by their content, so that theirs does not matter.

    `grids` has the origin and step to which some columns are rounded, by their place in the schema.
    """

    schema: Schema
    order: np.ndarray
    scales: Scales
    grids: dict[int, tuple[float, float]]

    @classmethod
    def learn(cls, schema: Schema, values: np.ndarray, grids: dict[int, tuple[float, float]]) -> Self:
        levels = np.array([len(column.levels) if column.kind == "category" else 0 for column in schema.of("ratio")])
        order = np.lexsort([*values[:, :256].argsort(axis=1, kind="stable").T, levels])
        return cls(schema, order, Scales.learn(values[order, :SCALE_ROWS], levels[order]), grids)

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
        # In double precision, so that not even rounding depends on the batch.
        values = on_grids(self.schema.matrix(frame).T, self.encoder.grids)
        encoded = self.encoder.scales.encode(values[self.encoder.order], np.float64)
        return self.finish(evaluate(self.blend, encoded)[0])
