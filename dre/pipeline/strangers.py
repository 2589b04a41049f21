"""New rows that are unlike any that a model was fitted on. Their weights and predictions are guesses."""

import numpy as np
import pandas as pd

from dre.models.rows import MISSING, WIDE
from dre.ratio.model import Encoder

# So many rows of each batch are looked at.
LOOKED_AT = 2_000
# A column is named when this share of a batch is strange. Gaps are ordinary, so they must grow by more.
STRANGE_SHARE, MORE_MISSING = 0.05, 0.25


def strangers(encoder: Encoder, batch: pd.DataFrame) -> list[str]:
    """A sentence for each column in which the batch is unlike both the source and the target."""
    if batch.empty:
        return []
    scales, values = encoder.scales, encoder.schema.matrix(batch.iloc[:: len(batch) // LOOKED_AT + 1]).T[encoder.order]
    found = []
    for j, (name, column) in enumerate(zip(encoder.names, values, strict=True)):
        if scales.levels[j]:
            strange, what = column == scales.levels[j], "levels that the model has not seen"
        else:
            strange, what = np.abs(column - scales.centre[j]) > WIDE * scales.spread[j], "values far out of range"
        if strange.mean() > STRANGE_SHARE:
            found.append(f"{name!r} has {what}")
        if np.isnan(column).mean() > scales.share[j, MISSING] + MORE_MISSING:
            found.append(f"{name!r} is missing far more often than before")
    return found
