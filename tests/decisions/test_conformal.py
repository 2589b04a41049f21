from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from dre import InputError, prediction_intervals
from dre.decisions.conformal import conformal_margins

# Coverage varies from one source to the next: by about 0.007 with this many rows.
ROWS = 15_000


@given(st.integers(1, 60), st.integers(1, 99))
def test_equal_weights_give_the_usual_order_statistic(rows, percent):
    rank = -(-percent * (rows + 1) // 100)
    (margin,) = conformal_margins(np.arange(rows, 0, -1.0), np.ones(rows), np.ones(1), percent / 100)
    assert margin == (rank if rank <= rows else np.inf)


def test_a_heavier_new_row_gets_a_wider_interval():
    margins = conformal_margins(np.array([1.0, 2, 3]), np.array([6.0, 3, 1]), np.array([0.0, 4, 6, 9]), 0.6)
    assert margins.tolist() == [1, 2, 3, np.inf]


def test_intervals_keep_their_level_where_unweighted_ones_lose_it(true_ratio):
    rng = np.random.default_rng(0)
    source, target = (pd.DataFrame({"x": rng.normal(mean, 1, ROWS)}) for mean in (0, 1))
    labels, truth = (rng.normal(0, np.exp(rows.x / 2)) for rows in (source, target))
    model = LinearRegression().fit(source, np.zeros(ROWS))

    def coverage(ratio, labels=labels):
        found = prediction_intervals(model, source, labels, target, ratio=ratio, random_state=0)
        return np.mean((found.low <= truth) & (truth <= found.high))

    assert coverage(true_ratio(source, target, 0)) < 0.8
    assert coverage(true_ratio(source, target, 1)) == pytest.approx(0.9, abs=0.025)
    assert coverage(None) == pytest.approx(0.9, abs=0.025)
    mostly_calm = np.where(rng.logistic(size=ROWS) > 0.7 * source.x, labels, np.nan)
    assert coverage(true_ratio(source, target, 1), mostly_calm) == pytest.approx(0.9, abs=0.035)


def test_uncovered_rows_get_no_bounds_and_the_index_is_kept(curved):
    model, target = LinearRegression().fit(curved.old, curved.old_labels), curved.target.set_axis(range(5, 1005))
    fit = replace(curved.ratio.result_, covered=np.arange(1000) > 0)
    found = prediction_intervals(model, curved.source, curved.labels, target, ratio=fit)
    assert found.index.equals(target.index) and found.high[5] == np.inf and np.isfinite(found.high).mean() > 0.99
    with pytest.raises(InputError, match="between 0 and 1"):
        prediction_intervals(model, curved.source, curved.labels, target, 90)
