"""The one place where columns are given their parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["number", "category", "date"]


@dataclass(frozen=True)
class Roles:
    """Which columns are not features, and how to use those that are.

    Attributes:
        label: What the model predicts.
        prediction: The output of a model that lives elsewhere.
        key: Identifies a row.
        time: When a row happened.
        group: Rows with the same value are not independent.
        source_weight: Sampling weight of a source row; 2 acts like a repeated row.
        target_weight: The same for a target row.
        features: Use these columns and no others. Empty means all.
        ignore: Leave these columns out.
        model_only: Features for the model that stay out of the ratio.
        ratio_only: Features for the ratio that stay out of the model.
        kinds: Read these columns as the given kind, whatever they look like.
    """

    label: str | None = None
    prediction: str | None = None
    key: str | None = None
    time: str | None = None
    group: str | None = None
    source_weight: str | None = None
    target_weight: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    model_only: Sequence[str] = ()
    ratio_only: Sequence[str] = ()
    kinds: Mapping[str, Kind] = field(default_factory=dict)
