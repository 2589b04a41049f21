"""Read the columns that are not features, with the same care."""

from typing import Any

import numpy as np
import pandas as pd

from dre.features.cells import Cells
from dre.features.columns import Pair, learn_measure
from dre.features.frames import as_frame, origin, require_column
from dre.features.identifiers import epoch_unit
from dre.roles import Kind


def cells_of(table: Any, name: str, side: str = "the table") -> Cells:
    frame = as_frame(table)
    name = require_column(frame, name, side)
    return Cells(frame[name], name, origin(frame, side))


def read_label(table: Any, name: str, kind: Kind | None = None) -> pd.Series:
    """A label or a prediction: numbers if it holds numbers (integers if all are whole), otherwise its levels as text.

    True and false are 1 and 0. Pass the source's kind when reading the target, so that both are read alike.
    """
    cells = cells_of(table, name)
    if kind != "category" and cells.stored not in "iuf" and cells.has_few_values():
        levels = cells.levels()
        if set(levels) <= {"true", "false", None}:
            numbers = cells.spread([np.nan if level is None else float(level == "true") for level in levels])
            cells = Cells(pd.Series(numbers), name, cells.table)
    if cells.values.dtype == "category":
        cells = Cells(cells.values.astype(object), name, cells.table)
    if (kind or cells.kind() or "number") != "number":
        return _levels(cells).rename(name)
    numbers = cells.numbers()[0]
    whole = (numbers == np.rint(numbers)).all() and (np.abs(numbers) < 2**53).all()
    return pd.Series(numbers.astype(np.int64) if whole else numbers, name=name)


def read_key(table: Any, name: str, side: str = "the table") -> pd.Series:
    """A key or a group as text, spelt the same whether a file stored 7, 7.0 or "7"."""
    return _levels(cells_of(table, name, side)).rename(name)


def _levels(cells: Cells) -> pd.Series:
    if cells.stored in "iu":
        return cells.values.astype("str")
    return pd.Series(cells.spread(np.array(cells.levels(), object), None), dtype="str")


def read_time(table: Any, name: str) -> np.ndarray:
    """A time column in seconds since 1970, with NaN where it is empty. A count of periods stays as it is."""
    return read_times(table, table, name)[0][0]


def read_times(source: Any, target: Any, name: str) -> tuple[Pair, bool]:
    """Both samples' times, and whether they are seconds rather than a count of periods."""
    sides = cells_of(source, name, "the source"), cells_of(target, name, "the target")
    if {cells.kind() for cells in sides} <= {"number", None}:
        numbers = learn_measure(name, "number", *sides)[1]
        pooled = np.concatenate(numbers)
        pooled = pooled[~np.isnan(pooled)]
        if len(pooled) and (unit := epoch_unit(pooled)):
            return (numbers[0] / unit, numbers[1] / unit), True
        if not len(pooled) or not 19000101 <= pooled.min() <= pooled.max() <= 22001231:
            return numbers, False
    return learn_measure(name, "date", *sides)[1], True


def read_weight(table: pd.DataFrame, name: str | None, side: str) -> np.ndarray:
    """Sampling weights: ones if no column is named."""
    if name is None:
        return np.ones(len(table))
    cells = cells_of(table, name, side)
    weights = cells.numbers()[0]
    if not (valid := weights >= 0).all():
        raise cells.refusal(int(np.argmin(valid)), "is no sampling weight. Give every row a number of 0 or more")
    if not weights.any():
        raise cells.refusal(0, "is the weight of every row. Give some rows a weight above 0")
    return weights.copy()
