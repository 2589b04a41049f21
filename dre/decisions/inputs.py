"""The user's model gets the rows as the user gave them, less the columns that are no features."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer

from dre.errors import InputError
from dre.features import Schema, as_frame


@dataclass(frozen=True)
class ModelInput:
    """Which of the source's columns a model takes, and in which form.

    Attributes:
        columns: All of the source's columns, as it names them. None if it is an array.
        width: How many there are.
        places: Those that the model takes.
    """

    columns: tuple[Any, ...] | None
    width: int
    places: tuple[int, ...]

    @classmethod
    def of(cls, source: Any, names: list[str]) -> Self:
        """The columns with these names, in this order."""
        known = as_frame(source[:0]).columns
        columns = tuple(source.columns) if isinstance(source, pd.DataFrame) else None
        return cls(columns, len(known), tuple(known.get_loc(name) for name in names))

    @classmethod
    def for_fitted(cls, model: Any, source: Any, schema: Schema) -> Self:
        """The columns on which a model was fitted: by their names if it kept them, else by their number."""
        names = list(as_frame(source[:0]).columns)
        fitted = list(getattr(model, "feature_names_in_", ()))
        # LightGBM writes underscores for spaces.
        spelt = {name.replace(" ", "_"): name for name in names} | {name: name for name in names}
        if fitted and set(fitted) <= set(spelt):
            return cls.of(source, [spelt[name] for name in fitted])
        if isinstance(source, pd.DataFrame) and set(fitted) & set(spelt):
            absent = next(name for name in fitted if name not in spelt)
            raise InputError(f"The model was fitted on column {absent!r}, which the source lacks. Add it.")
        unnamed = [name for name in names if name not in _role_columns(schema)]
        choices = [unnamed, _features(names, schema), [name for name in names if name != schema.roles.label]]
        count = getattr(model, "n_features_in_", len(unnamed))
        for choice in choices:
            if len(choice) == count:
                return cls.of(source, choice)
        raise InputError(f"The model was fitted on {count} columns, but the source has {len(unnamed)} features.")

    @classmethod
    def for_training(cls, estimator: Any, source: Any, schema: Schema) -> Self:
        """The model's features, and any other column that the estimator itself asks for. Never the label."""
        names = list(as_frame(source[:0]).columns)
        asked = list(_selected(estimator))
        features = _features(names, schema)
        if any(not isinstance(column, str) for column in asked):
            # Columns picked by position must all stay where they are.
            features = names
        return cls.of(source, [name for name in names if name in (*features, *asked) and name != schema.roles.label])

    def select(self, rows: Any, side: str = "rows") -> Any:
        """Those columns of any rows: by name where both are data frames, else by position."""
        names = None if self.columns is None else [self.columns[place] for place in self.places]
        if names is not None and isinstance(rows, pd.DataFrame):
            return rows[[_find(name, rows, side) for name in names]].set_axis(names, axis="columns")
        table = rows if isinstance(rows, pd.DataFrame) else np.asarray(rows)
        if table.ndim != 2 or table.shape[1] != self.width:
            raise InputError(f"The {side} must be a table of {self.width} columns, but the shape is {table.shape}.")
        picked = np.asarray(table) if len(self.places) == self.width else np.asarray(table)[:, self.places]
        return picked if names is None else pd.DataFrame(picked, columns=names).infer_objects()


def _find(name: Any, rows: pd.DataFrame, side: str) -> Any:
    spelt = {str(column): column for column in rows.columns}
    if str(name) in spelt:
        return spelt[str(name)]
    near = get_close_matches(str(name), spelt, 1)
    cure = f"Is it {near[0]!r}?" if near else "Add it, or leave it out of the source."
    raise InputError(f"The model's column {name!r} is missing from the {side}. {cure}")


def _role_columns(schema: Schema) -> set[str | None]:
    roles = schema.roles
    named = roles.label, roles.prediction, roles.key, roles.time, roles.group, roles.source_weight, roles.target_weight
    return {*named, *roles.ignore, *roles.ratio_only}


def _features(names: list[str], schema: Schema) -> list[str]:
    used = {column.name for column in schema.of("model")}
    return [name for name in names if name in used]


def _selected(estimator: Any) -> Iterator[Any]:
    """Every name, position or slice by which a column transformer in the estimator picks columns."""
    for part in (estimator, *estimator.get_params().values()):
        if isinstance(part, ColumnTransformer):
            for _, _, columns in part.transformers:
                if not callable(columns):
                    yield from [columns] if isinstance(columns, str | int | slice) else columns
