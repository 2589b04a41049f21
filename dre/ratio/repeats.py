"""Repeated records: copies of one row, which must neither look like a shift nor fall into different folds."""

import numpy as np
import pandas as pd

# A row that independent columns would produce this often in a table of this size is common, not copied.
BY_CHANCE = 0.01
# Rows drawn from one small population match across the samples about as often as within them, up to this factor.
LIKE_WITHIN = 5


def record_numbers(values: np.ndarray, is_target: np.ndarray, group: np.ndarray) -> np.ndarray:
    """A number for each row, shared by the copies of one record. Rows that repeat by chance are not copies."""
    own, digest = np.arange(len(group)), np.zeros(len(group), np.uint64)
    for column in values:
        digest = digest * np.uint64(1_000_003) + pd.util.hash_array(column + 0.0, categorize=False)
    record, distinct = pd.factorize(digest)
    if len(distinct) == len(record) or _one_population(record, is_target):
        return own
    expected = np.full(len(record), float(len(record)))
    for column in values:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        expected *= np.bincount(codes)[codes] / len(codes)
    # Many copies of one row are a default value, such as all zeros.
    copied = (expected < BY_CHANCE) & (np.bincount(record)[record] <= max(20, len(record) / 50))
    if len(np.unique(group)) < len(group):
        record = pd.factorize(record * (group.max() + 1) + group)[0]
    return pd.factorize(np.where(copied, record, -1 - own))[0]


def _one_population(record: np.ndarray, is_target: np.ndarray) -> bool:
    source, target = (np.bincount(record[side], minlength=record.max() + 1) * 1.0 for side in (~is_target, is_target))
    across = source @ target / (source.sum() * target.sum())
    within = max(counts @ (counts - 1) / counts.sum() ** 2 for counts in (source, target))
    return within / LIKE_WITHIN < across < within * 1.5
