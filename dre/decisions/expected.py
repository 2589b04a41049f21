"""A cross-fitted guess of any per-row quantity from the features."""

import lightgbm
import numpy as np

from dre.folds import Sampling

# More rows than this barely improve a model this small, and the estimate corrects what is left.
TRAINING_ROWS = 20_000


def some(count: int, limit: int, seed: int) -> np.ndarray:
    """The places of all `count` rows, or of `limit` random ones, in order."""
    return np.arange(count) if count <= limit else np.sort(np.random.default_rng(seed).choice(count, limit, False))


def expected(
    features: np.ndarray, values: np.ndarray, sampling: Sampling, others: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The expected value at each row, from a model that never saw its group, and at each of the `others`."""
    fold = sampling.folds(seed)
    own, other = np.zeros(len(values)), np.zeros(len(others))
    folds = np.unique(fold)
    settings = {"num_leaves": 8, "learning_rate": 0.08, "verbose": -1, "seed": seed, "deterministic": True}
    for k in folds:
        train = np.flatnonzero(fold != k)
        train = train[some(len(train), TRAINING_ROWS, seed)]
        model = lightgbm.train(settings, lightgbm.Dataset(features[train], values[train]), 50)
        own[fold == k] = model.predict(features[fold == k])
        other += model.predict(others) / len(folds)
    return own, other
