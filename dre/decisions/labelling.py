"""Whether the rows that have a label are a fair sample of all rows, and how to make them one."""

import numpy as np
from scipy import stats

from dre.decisions.expected import Features, Guesser
from dre.decisions.noise import weighted_mean
from dre.folds import FOLDS, Sampling

# Reweighting adds noise, so the labels are taken as random until chance is this unlikely.
FALSE_ALARM = 0.001
# Where a label is less likely than this share of the overall rate, the labelled rows cannot stand for the rest.
LEAST_CHANCE = 0.1


def label_chances(
    features: Features, labelled: np.ndarray, stands_for: np.ndarray, sampling: Sampling, seed: int
) -> np.ndarray | None:
    """Each row's chance of having a label, over the overall rate. None if the features do not tell it.

    The other arguments describe the first rows of `features`, drawn by `by_labelling`. The rest only get a chance.
    """
    if min(len(np.unique(sampling.group[side])) for side in (labelled, ~labelled)) < FOLDS:
        return None
    values = labelled.astype(float)
    chance = Guesser.of(features, sampling, seed, values).smooth(values).clip(0, 1)
    agreement = (chance[: len(values)] - values.mean()) * (values - values.mean())
    mean, error = weighted_mean(agreement, np.ones(len(values)), sampling)
    if mean <= stats.norm.isf(FALSE_ALARM) * error:
        return None
    has, lacks = chance * stands_for[labelled][0], (1 - chance) * stands_for[~labelled][0]
    return has / (has + lacks) / np.average(values, weights=stands_for)
