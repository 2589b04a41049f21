"""Tell whether two tables hold the same data."""

import hashlib

import pandas as pd


def fingerprint(frame: pd.DataFrame) -> str:
    """A digest of the names, the values and the order of the rows."""
    digest = hashlib.sha256(repr([str(name) for name in frame.columns]).encode())
    for _, cells in frame.items():
        # Lists and records cannot be hashed as they are.
        hashable = cells.map(str) if cells.dtype == object else cells
        digest.update(pd.util.hash_pandas_object(hashable, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:32]
