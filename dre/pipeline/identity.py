"""How a row is known again in a later table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.util import hash_array

from dre.features import find_column, read_key, read_time

# The hash of a row that cannot be known again.
NO_KEY = 0


@dataclass(frozen=True)
class Identity:
    """With its time, a key such as a customer's may recur."""

    key: str
    time: str | None

    def hashes(self, table: pd.DataFrame) -> np.ndarray:
        if any(name and find_column(table, name) is None for name in (self.key, self.time)):
            return np.full(len(table), NO_KEY, np.uint64)
        keys = read_key(table, self.key)
        hashes = hash_array(keys.fillna("").to_numpy(object), categorize=False)
        if self.time:
            hashes = hashes + hash_array(np.floor(read_time(table, self.time)))
        return np.where(keys.isna(), np.uint64(NO_KEY), hashes)
