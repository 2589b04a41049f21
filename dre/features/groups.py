"""Each sample's weights, groups and clock, from the roles."""

from typing import Any

import numpy as np
import pandas as pd

from dre.features.columns import Pair
from dre.features.frames import as_frame, find_column
from dre.features.periods import comes_later, count_distinct, period_length, period_starts
from dre.features.role_columns import read_key, read_times, read_weight
from dre.features.schema import Schema
from dre.folds import FOLDS, Sampling


def sampling(source: Any, target: Any, schema: Schema) -> tuple[Sampling, Sampling]:
    """How the source and the target were sampled. A group that both have has one code."""
    source, target, roles = as_frame(source), as_frame(target), schema.roles
    shared: list[pd.Series] = [pd.Series(np.full(len(frame), np.nan)) for frame in (source, target)]
    clock: Pair | tuple[None, None] = (None, None)
    clump = None
    if schema.time is not None:
        times, in_seconds = read_times(source, target, schema.time)
        if roles.time is not None or comes_later(times):
            clock = times if count_distinct(times[0]) >= (2 if roles.time else FOLDS) else clock
        if schema.by_period:
            starts = [
                period_starts(side) if in_seconds else side if count_distinct(side) >= FOLDS else None for side in times
            ]
            shared = [alone if own is None else pd.Series(own) for own, alone in zip(starts, shared, strict=True)]
            if roles.group is None and starts[0] is not None:
                # The hours of a one-day target fill the folds, but its score is as noisy as that of any one day.
                whole = period_starts(times[1], period_length(times[0])) if in_seconds else times[1]
                clump = (
                    None
                    if whole is None or count_distinct(whole) >= FOLDS
                    else pd.factorize(whole, use_na_sentinel=False)[0]
                )
    if roles.group is not None:
        # A target without the column is taken as independent rows.
        shared = [
            read_key(frame, roles.group)
            if find_column(frame, roles.group)
            else pd.Series(index=frame.index, dtype="str")
            for frame in (source, target)
        ]
    codes, groups = pd.factorize(pd.concat(shared))
    alone = codes < 0
    codes[alone] = len(groups) + np.arange(alone.sum())
    return (
        Sampling(read_weight(source, roles.source_weight, "the source"), codes[: len(source)], clock[0]),
        Sampling(read_weight(target, roles.target_weight, "the target"), codes[len(source) :], clock[1], clump),
    )
