"""Which rows a predictor was trained on, remembered as hashes rather than as rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.util import hash_array, hash_pandas_object

from dre.features import Schema, find_column, read_time
from dre.pipeline.identity import Identity


@dataclass(frozen=True, repr=False, eq=False)
class Memory:
    """The sorted hashes of some rows: of their keys and times if there is a key column, and of their content."""

    keys: np.ndarray
    contents: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, schema: Schema, *parts: np.ndarray) -> list[Self]:
        """A memory of each part of the table, given by the places of its rows."""
        keys, contents = _keys(table, schema), _contents(table, schema)
        return [cls(np.sort(keys[rows] if len(keys) else keys), np.sort(contents[rows])) for rows in parts]

    def holds(self, table: pd.DataFrame, schema: Schema) -> np.ndarray:
        """For each row, whether it is remembered. `schema` is the one with which the memory was made."""
        keys = _keys(table, schema)
        if len(keys) and len(self.keys):
            return pd.Series(keys).isin(self.keys).to_numpy()
        return pd.Series(_contents(table, schema)).isin(self.contents).to_numpy()


def _keys(table: pd.DataFrame, schema: Schema) -> np.ndarray:
    if (key := find_column(table, schema.roles.key)) is None:
        return np.empty(0, np.uint64)
    return Identity(key, schema.roles.time).hashes(table)


def _contents(table: pd.DataFrame, schema: Schema) -> np.ndarray:
    """Features and time as they are read, so that another file type or a corrected label makes no row new."""
    # Single precision, because a round trip through text can change a number's last digit.
    with np.errstate(over="ignore"):
        values = pd.DataFrame(schema.matrix(table, "model").astype(np.float32) + 0, copy=False)
    if time := find_column(table, schema.time):
        values["time"] = read_time(table, time)
    content = hash_pandas_object(values, index=False)
    # Where rows repeat by chance, having seen three of a kind is not having seen the fourth.
    turn = content.groupby(content, sort=False).cumcount()
    return content.to_numpy() + hash_array(turn.to_numpy())
