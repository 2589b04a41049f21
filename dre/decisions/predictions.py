"""A model's outputs on some rows, apart from the model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dre.decisions.labels import Task, as_labels, numbers, plain
from dre.errors import InputError


@dataclass(frozen=True)
class Predictions:
    """What a model said about some rows.

    Attributes:
        values: The predicted number or class of each row.
        probabilities: A column for each class, if the model gives them.
        classes: The classes, for a classifier. Of two, the last is the positive one.
    """

    values: np.ndarray
    probabilities: np.ndarray | None = None
    classes: np.ndarray | None = None

    @classmethod
    def of(cls, model: Any, rows: Any) -> Self:
        """The outputs of a fitted scikit-learn model."""
        values = np.asarray(model.predict(rows))
        if values.size != len(values):
            raise InputError("The model predicts several outputs for each row. Give a model with one.")
        classes = getattr(model, "classes_", None)
        if classes is None:
            return cls(values.ravel())
        probabilities = np.asarray(model.predict_proba(rows)) if hasattr(model, "predict_proba") else None
        return cls(values.ravel(), probabilities, np.asarray(classes))

    @classmethod
    def from_column(cls, column: ArrayLike, labels: ArrayLike, task: Task, positive: Any = None) -> Self:
        """The outputs of a model that lives elsewhere: numbers, classes, or the positive class's probability."""
        series = as_labels(column)
        what = "predictions" if series.name is None else f"predictions in column {series.name!r}"
        if series.isna().any():
            raise InputError(f"{series.isna().sum():,} of the {what} are missing. Fill them, or drop those rows.")
        if task == "regression":
            return cls(numbers(series, what))
        values = plain(series)
        known = cls(values, None, np.sort(pd.unique(plain(as_labels(labels).dropna())))).with_positive(positive)
        assert known.classes is not None
        if values.dtype.kind != "f" or np.isin(values, known.classes).all():
            return known
        if len(known.classes) != 2 or values.min() < 0 or values.max() > 1:
            raise InputError(f"The {what} must be classes or, with two classes, probabilities between 0 and 1.")
        return cls(known.classes[(values > 0.5).astype(int)], np.column_stack([1 - values, values]), known.classes)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> Self:
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return type(self)(self.values[rows], probabilities, self.classes)

    def with_classes(self, classes: np.ndarray) -> Self:
        """The same outputs over these classes, which include its own. A new class has probability 0."""
        if self.probabilities is None or self.classes is None:
            return replace(self, classes=classes)
        probabilities = np.zeros((len(self), len(classes)))
        probabilities[:, codes(self.classes, classes)] = self.probabilities
        return type(self)(self.values, probabilities, classes)

    def with_positive(self, positive: Any) -> Self:
        """The same outputs with this class as the positive one. None keeps the order."""
        if positive is None:
            return self
        classes = [] if self.classes is None else self.classes.tolist()
        if self.classes is None or len(classes) != 2 or positive not in classes:
            raise InputError(f"The positive class must be one of two classes, but {positive!r} is among {classes}.")
        return self if classes[1] == positive else self.with_classes(self.classes[::-1])


def codes(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each value's place among the classes, or -1. Python's equality decides, so 1, 1.0 and True are one class."""
    place = {name: k for k, name in enumerate(classes.tolist())}
    index, distinct = pd.factorize(values)
    return np.array([place.get(value, -1) for value in distinct.tolist()], dtype=int)[index]
