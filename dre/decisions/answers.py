"""Labels beside predictions, in the one form that the metrics take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dre.decisions.labels import Task, as_labels, numbers, plain
from dre.decisions.predictions import Predictions, codes
from dre.errors import InputError

# Labels that the model does not know are taken for another coding if they are more than this share.
RECODED_SHARE = 0.1


@dataclass(frozen=True)
class Answers:
    """Labels beside predictions, as numbers: a class is its place among `classes` of them."""

    actual: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    classes: int

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.actual[rows], self.predicted[rows], self.probabilities[rows], self.classes)

    def followed_by(self, other: Self) -> Self:
        actual, predicted = np.append(self.actual, other.actual), np.append(self.predicted, other.predicted)
        return type(self)(actual, predicted, np.vstack([self.probabilities, other.probabilities]), self.classes)

    def supposing(self, label: int) -> Self:
        """The same predictions, had every row been of this class."""
        return replace(self, actual=np.full(len(self.predicted), label))

    @property
    def known(self) -> np.ndarray:
        return self.actual >= 0 if self.classes else ~np.isnan(self.actual)


def read_answers(task: Task, samples: Sequence[tuple[ArrayLike | None, Predictions]]) -> list[Answers]:
    labels = [as_labels(np.full(len(said), np.nan) if y is None else y, len(said)) for y, said in samples]
    outputs = [said for _, said in samples]
    if task == "regression":
        return [_numeric(y, said) for y, said in zip(labels, outputs, strict=True)]
    classes = _classes(labels, outputs)
    return [_coded(y, said.with_classes(classes), classes) for y, said in zip(labels, outputs, strict=True)]


def _numeric(labels: pd.Series, said: Predictions) -> Answers:
    actual = np.full(len(labels), np.nan)
    actual[labels.notna()] = numbers(labels.dropna())
    return Answers(actual, numbers(said.values, "predictions"), np.empty((len(said), 0)), 0)


def _coded(labels: pd.Series, said: Predictions, classes: np.ndarray) -> Answers:
    actual = np.full(len(labels), -1)
    actual[labels.notna()] = codes(plain(labels.dropna()), classes)
    probabilities = np.empty((len(said), 0)) if said.probabilities is None else said.probabilities
    return Answers(actual, codes(said.values, classes), probabilities, len(classes))


def _classes(labels: Sequence[pd.Series], outputs: Sequence[Predictions]) -> np.ndarray:
    """The model's classes in its order, then any that only the labels or the predictions show."""
    declared = [name for said in outputs if said.classes is not None for name in said.classes.tolist()]
    predicted = [name for said in outputs for name in pd.unique(said.values).tolist()]
    actual = [pd.unique(plain(y.dropna())).tolist() for y in labels]
    shown = predicted + [name for names in actual for name in names]
    said = set(predicted + declared)
    for names in actual:
        if names and said.isdisjoint(names) and (declared or len(said) > 1):
            raise InputError(
                f"The labels, such as {names[0]!r}, share no class with the predictions, such as {predicted[0]!r}. "
                "Write both the same way, or use a regression metric."
            )
    for y, names in zip(labels, actual, strict=True):
        foreign = [name for name in names if name not in said] if declared else []
        misspelt = {str(name).strip().casefold() for name in foreign} & {str(name).casefold() for name in said}
        # A new class comes beside the old ones; a recoded one takes the place of one.
        if misspelt or (foreign and said - set(names) and y.dropna().isin(foreign).mean() > RECODED_SHARE):
            raise InputError(
                f"The label {foreign[0]!r} is none of the model's classes, which include {declared[0]!r} and "
                f"{declared[-1]!r}. Write the labels as the model does."
            )
    ordered = sorted(set(shown), key=lambda name: (isinstance(name, str), name))
    return np.array(list(dict.fromkeys(declared + ordered)), dtype=object)
