"""Signs that the labels are not what they seem."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dre.decisions.labels import as_labels


def label_notes(source: Any, labels: ArrayLike, schema: Any) -> list[str]:
    """Sentences about the source's labels."""
    missing = int(np.sum(as_labels(labels, len(source)).isna()))
    return [f"{missing:,} source rows have no label."] if missing else []
