"""Notice rows that come in clumps which nothing names."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dre.features.frames import as_frame, listed
from dre.features.periods import joint_codes
from dre.features.schema import Schema

# Clumps show as pairs of rows, of which this many rows hold plenty.
MAX_ROWS = 5_000
# The columns compared, pair by pair: those with the most values.
MAX_COLUMNS = 12
# A column is many-valued if two rows agree on it less often than this.
MAX_AGREEMENT = 0.1
# How much more often than by chance rows must agree on a further column, and in how many pairs at least.
MIN_EXCESS = 5
MIN_PAIRS = 50
# And in what share of the pairs: less is what any related columns do.
MIN_TOGETHER = 0.25


def clumping(source: Any, target: Any, schema: Schema) -> str | None:
    """A sentence naming --group if several many-valued columns repeat together, as shared weather does."""
    if schema.roles.group is not None or schema.by_period:
        return None
    for table in (source, target):
        rows = as_frame(table)
        if len(rows) > MAX_ROWS:
            rows = rows.sample(MAX_ROWS, random_state=0)
        # Whole records that repeat are no clumps.
        matrix = pd.DataFrame(schema.matrix(rows), columns=[c.name for c in schema.of("ratio")]).drop_duplicates()
        numbers = [column.name for column in schema.of("ratio") if column.kind != "category"]
        if names := _repeating_together({name: matrix[name].to_numpy() for name in numbers}):
            return (
                f"Rows seem to come in clumps that share their {listed(names)}, so a shift may show where there is "
                "none and intervals may be too narrow: name the column that marks a clump with --group."
            )
    return None


def _pairs(*columns: np.ndarray) -> float:
    """The pairs of rows that agree on all of the columns."""
    filled = ~np.isnan(np.array(columns)).any(axis=0)
    counts = np.bincount(joint_codes([values[filled] for values in columns]))
    return float(counts @ (counts - 1) / 2)


def _repeating_together(columns: dict[str, np.ndarray]) -> list[str]:
    """Three columns of which rows that agree on any two often agree on the third, though their values differ."""
    agreement = {}
    for name, values in columns.items():
        filled, pairs = (~np.isnan(values)).sum(), _pairs(values)
        if pairs >= MIN_PAIRS and (share := pairs / (filled * (filled - 1) / 2)) < MAX_AGREEMENT:
            agreement[name] = share
    names = sorted(agreement, key=agreement.__getitem__)[:MAX_COLUMNS]
    # Columns that rise and fall together, such as one length in two units, repeat together without any clumps.
    related = pd.DataFrame({name: columns[name] for name in names}).rank().corr().abs() > 0.9
    both = {(a, b): _pairs(columns[a], columns[b]) for a, b in combinations(names, 2) if not related.loc[a, b]}
    found: dict[tuple[str, ...], float] = {(): 0}
    for trio in combinations(names, 3):
        twos = [both.get(two, 0) for two in combinations(trio, 2)]
        if min(twos) < MIN_PAIRS:
            continue
        together = _pairs(*(columns[name] for name in trio))
        thirds = zip(twos, reversed(trio), strict=True)
        if all(together / two > max(MIN_TOGETHER, MIN_EXCESS * agreement[third]) for two, third in thirds):
            found[trio] = together
    strongest = max(found, key=found.__getitem__)
    return [name for name in columns if name in strongest] if found[strongest] >= MIN_PAIRS else []
