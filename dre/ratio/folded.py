"""The rows of a problem in their folds, and what is learnt once in each fold for all methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dre.folds import FOLDS, Sampling
from dre.models.family import Training
from dre.models.linear import Model, evaluate
from dre.models.rows import Rows, Sample
from dre.models.stepwise import Stepwise, fit_stepwise
from dre.threads import in_parallel

# Every candidate is tried on this many rows; only the leaders get more.
SEARCH_ROWS = 4_000
# Finalists are scored, and the samples tested, on at most this many rows.
JUDGING_ROWS = 200_000


@dataclass(frozen=True)
class Folded:
    """Source and target rows take turns in a random order, so the first rows are always a fair and balanced draw."""

    sample: Sample
    group: np.ndarray
    fold: np.ndarray
    clumping: np.ndarray
    seed: int
    surveys: tuple[Stepwise, ...] = ()

    @classmethod
    def of(cls, rows: Rows, is_target: np.ndarray, sampling: Sampling, seed: int) -> Self:
        # Each side's weights sum to its effective size, so that a loss is in nats whatever their unit.
        side, weight = is_target.astype(np.intp), sampling.weight
        weight = weight * (np.bincount(side, weight) / np.bincount(side, weight**2))[side]
        sample = Sample(rows, is_target, weight.astype(np.float32))
        clumping = _clumping(sample.head(JUDGING_ROWS), sampling.group[:JUDGING_ROWS])
        return cls(sample, sampling.group, sampling.folds(seed, strata=is_target), clumping, seed)

    @cached_property
    def searched(self) -> Sample:
        return self.sample.head(SEARCH_ROWS)

    def take(self, index: np.ndarray) -> Self:
        group, sample = self.group[index], self.sample.take(index)
        return replace(self, sample=sample, group=group, fold=self.fold[index])

    def dealt_again(self, deal: int) -> Self:
        """The same rows in other folds."""
        fold = Sampling(self.sample.weight, self.group).folds(self.seed + deal, strata=self.sample.is_target)
        return replace(self, fold=fold, seed=self.seed + deal).surveyed()

    def surveyed(self) -> Self:
        """With a stepwise fit to the searched rows outside each fold. Ranking columns on all rows would leak."""

        def survey(fold: int) -> Stepwise:
            return fit_stepwise(self.searched.take(np.flatnonzero(self.fold[:SEARCH_ROWS] != fold)), self.clumping)

        return replace(self, surveys=tuple(in_parallel(survey, range(FOLDS))))

    def surveyed_further(self) -> Self:
        """With the surveys carried on to all the judged rows, where they can see fainter shifts."""
        return replace(self, surveys=tuple(in_parallel(lambda k: self.training(k, JUDGING_ROWS).terms, range(FOLDS))))

    def training(self, fold: int | None, rows: int | None = None) -> Training:
        """The first `rows` rows, less one fold. With no fold held out, it is for the final model."""
        index, surveyed = np.flatnonzero(self.fold[:rows] != fold), int((self.fold[:SEARCH_ROWS] != fold).sum())
        if fold is None:
            survey = fit_stepwise(self.searched, self.clumping, self.surveys[0], rounds=2)
            return Training(self.sample.head(len(index)), self.fold[:rows], survey, surveyed, self.clumping, self.seed)
        return Training(
            self.sample.take(index), self.fold[index], self.surveys[fold], surveyed, self.clumping, self.seed
        )

    def out_of_fold(self, models: Sequence[Model], index: np.ndarray) -> np.ndarray:
        """Candidates × rows: at each row, the outputs of the model that has not seen its fold."""
        held = [np.flatnonzero(self.fold[index] == fold) for fold in range(FOLDS)]
        parts = in_parallel(lambda k: evaluate(models[k], self.sample.rows.take(index[held[k]])), range(FOLDS))
        outputs = np.empty((len(parts[0]), len(index)), np.float32)
        outputs[:, np.concatenate(held)] = np.concatenate(parts, axis=1)
        return outputs

    def survey_scores(self, rows: int | None = None) -> np.ndarray:
        return self.out_of_fold(self.surveys, np.arange(len(self.fold[:rows])))[0]


def _clumping(sample: Sample, group: np.ndarray) -> np.ndarray:
    """Each column's design effect: how much more its mean varies over whole groups than over independent rows."""
    _, unit = np.unique(2 * group + sample.is_target, return_inverse=True)
    effects, scales = np.ones(len(sample.rows.bins)), sample.rows.scales
    for j, bins in enumerate(sample.rows.bins if unit.max() + 1 < len(unit) else ()):
        values = scales.rank[j].take(bins)
        values = sample.weight * (values - (sample.sides @ values)[sample.is_target.astype(np.intp)])
        effects[j] = max(1, (np.bincount(unit, values) ** 2).sum() / (values @ values + 1e-9))
    return effects
