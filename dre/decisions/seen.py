"""Whether a model was trained on the rows that are to judge it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pandas.util import hash_pandas_object

from dre.features import as_frame

# Of the rows that should be new, this share must be old before a table counts as seen.
SEEN_SHARE = 0.25
# Where fewer rows than this share are one of a kind, only the very same table can be recognised.
DISTINCT_SHARE = 0.05


def _hashes(rows: Any) -> np.ndarray:
    frame = as_frame(rows)
    text = {name: str for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)}
    return hash_pandas_object(frame.astype(text), index=False).to_numpy()


@dataclass(frozen=True)
class Seen:
    """A hash of each row that `fit` was given, and which of them it `used`."""

    hashes: np.ndarray
    used: np.ndarray

    @classmethod
    def of(cls, rows: Any, used: np.ndarray) -> Self:
        return cls(_hashes(rows), used)

    def among(self, rows: Any) -> np.ndarray:
        """A mask of the rows that were used. Rows that merely repeat, as a new sample's would, do not count."""
        hashes = _hashes(rows)
        if np.array_equal(hashes, self.hashes):
            return self.used
        known, counts = np.unique(self.hashes[self.used], return_counts=True)
        # By Good and Turing, a fresh row is new as often as an old one is one of a kind.
        new, found = (counts == 1).sum() / counts.sum(), np.isin(hashes, known)
        return found & (new > DISTINCT_SHARE and found.mean() > 1 - new * (1 - SEEN_SHARE))
