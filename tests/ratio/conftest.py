import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def error():
    """Squared Hellinger distance to the true weights: 0 is exact, and 1 is as bad as no weights."""

    def distance(weights, ratio):
        root, truth = (np.sqrt(values / np.mean(values)) for values in (np.asarray(weights), np.asarray(ratio)))
        return np.mean((root - truth) ** 2) / np.mean((1 - truth) ** 2)

    return distance


@pytest.fixture(scope="session")
def gaussians():
    """Standard normal columns a, b, c…, with a moved by `mean` in the target; and the true ratio."""

    def draw(source_rows=1500, target_rows=1500, columns=3, mean=1.0, seed=0):
        rng, names = np.random.default_rng(seed), [*"abc", *map("n{}".format, range(columns))][:columns]
        source, target = (
            pd.DataFrame(rng.normal(size=(n, columns)), columns=names) for n in (source_rows, target_rows)
        )
        target["a"] += mean
        return source, target, np.exp(mean * source.a.to_numpy() - mean**2 / 2)

    return draw
