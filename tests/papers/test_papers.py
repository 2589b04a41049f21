import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from dre import InputError, papers

EXAMPLES = Path(__file__).parents[2] / "examples"
three = runpy.run_path(EXAMPLES / "three_methods.py")


def identity(x):
    return x


def test_the_theory_has_its_known_values():
    assert three["theory"](0.5) == pytest.approx([2.284, 2.535, 2.889], abs=1e-3)
    assert three["theory"](1.0) == pytest.approx([3.718, 4.764, 8.155], abs=1e-3)


def test_with_the_right_model_a_beats_b_beats_c():
    a, b, c = simulated = 2 * three["ROWS"] * three["simulate"]((0, 1), (1, 1), draws=400)
    assert a < b < c
    assert simulated == pytest.approx(three["theory"](1.0), rel=0.15)


def test_with_the_wrong_model_c_is_best():
    rng = np.random.default_rng(0)
    source, target = rng.normal(0, 1.5, 100_000), rng.normal(1, 0.5, 100_000)
    ratios = [method(source, target, identity) for method in three["METHODS"].values()]
    assert [ratio.slopes[0] for ratio in ratios] == pytest.approx([1.0, 0.874, 0.444], abs=0.02)
    divergences = [three["divergence"](ratio, (0, 1.5), (1, 0.5)) for ratio in ratios]
    assert divergences == pytest.approx([1.001, 0.862, 0.654], abs=0.03)


def test_a_takes_any_exponential_family():
    rng = np.random.default_rng(0)
    source, target = rng.exponential(1, 500), rng.exponential(0.4, 500)
    ratio = papers.separate_densities(source, target, identity, lambda t: -np.log(-t[0]) if t[0] < 0 else np.inf, [-1])
    assert ratio.slopes[0] == pytest.approx(1 / source.mean() - 1 / target.mean(), rel=1e-5)


def test_c_balances_its_statistic_exactly():
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=400), rng.normal(0.4, 0.8, 150)
    weights = papers.direct_kl(source, target, lambda x: np.c_[x, x**2])(source)
    assert weights.mean() == pytest.approx(1)
    assert [np.mean(weights * source**k) for k in (1, 2)] == pytest.approx([np.mean(target**k) for k in (1, 2)])


@pytest.mark.parametrize("method", [papers.logistic_regression, papers.direct_kl])
def test_separated_samples_have_no_unpenalised_fit(method):
    with pytest.raises(InputError, match="separates"):
        method(np.linspace(0, 1, 50), np.linspace(5, 6, 50), identity)


X, Z = np.random.default_rng(1).normal(size=(40, 2)), np.random.default_rng(2).normal(0.4, 0.8, (30, 2))
N, M, LAMBDA, EYE = 40, 30, 1e-4, np.eye(40)


def kernel(a, b, width=0.8):
    return np.exp(-cdist(a, b, "sqeuclidean") / (2 * width**2))


P, Q, H, B, C = kernel(X, X) / N, kernel(Z, X) / N, kernel(X, X, 1.3), kernel(X, Z).mean(1), kernel(Z, Z).mean(1)
MIXED = 0.3 * P @ P / N + 0.7 * Q.T @ Q / M


@pytest.mark.parametrize(
    ("options", "left", "right"),
    [
        ({"rkhs_width": 1.3}, P @ P @ H + N * LAMBDA * EYE, P @ B),
        ({}, P @ P @ P + LAMBDA * EYE, P @ B / N),
        ({"rkhs_width": 1.3, "loss": 0.3}, MIXED @ H + LAMBDA * EYE, 0.3 * P @ B / N + 0.7 * Q.T @ C / M),
        ({"rkhs_width": 1.3, "loss": "rkhs"}, P @ H + N * LAMBDA * EYE, B),
    ],
    ids=["L2(p)", "one kernel", "mixed", "RKHS norm"],
)
def test_fire_equals_its_dense_formula(options, left, right):
    dense = kernel(Z, X, options.get("rkhs_width", 0.8)) @ np.linalg.solve(left, right)
    assert papers.fire(X, Z, 0.8, LAMBDA, **options).solution(Z) == pytest.approx(dense, abs=1e-4)


def test_the_spectral_cutoff_equals_its_dense_formula():
    values, vectors = (part[..., -5:] for part in np.linalg.eigh(P))
    assert papers.fire(X, Z, 0.8, cutoff=5).solution(X) == pytest.approx(vectors @ (B @ vectors / values), abs=1e-5)


def test_fire_with_a_known_density_equals_its_dense_formula():
    q, narrow = stats.multivariate_normal([0.3, 0]).pdf, kernel(X, X, 0.3) / (2 * np.pi * 0.09) / N
    dense = H @ np.linalg.solve(narrow @ narrow @ H + N * LAMBDA * EYE, narrow @ q(X))
    assert papers.fire_known_density(X, q, 0.3, LAMBDA, rkhs_width=1.3).solution(X) == pytest.approx(dense, abs=1e-4)


def test_fire_through_landmarks_recovers_a_known_ratio():
    rng = np.random.default_rng(0)
    ratio = papers.fire(rng.normal(size=20_000), rng.normal(0.5, 1, 20_000), 1.0, 1e-7, landmarks=40)
    grid = np.linspace(-1, 1.5, 6)
    assert ratio(grid) == pytest.approx(np.exp(grid / 2 - 1 / 8), rel=0.08)


def test_fire_corrects_a_badly_mixed_chain():
    raw, weighted = runpy.run_path(EXAMPLES / "reweight_chain.py")["right_mode_shares"](0)
    assert abs(raw - 0.7) > 0.08
    assert weighted == pytest.approx(0.7, abs=0.02)


def test_fire_does_not_depend_on_the_origin_or_fail_on_a_generous_cutoff():
    assert papers.fire(X + 1e9, Z + 1e9, 0.8, LAMBDA)(Z + 1e9) == pytest.approx(
        papers.fire(X, Z, 0.8, LAMBDA)(Z), abs=1e-3
    )
    assert np.isfinite(papers.fire(X[:, 0], Z[:, 0], 1.0, cutoff=30)(X[:, 0])).all()


def test_missing_values_are_refused():
    with pytest.raises(InputError, match="not finite"):
        papers.fire(np.r_[X, [[np.nan, 0]]], Z, 0.8, LAMBDA)
    with pytest.raises(InputError, match="not finite"):
        papers.separate_densities([0, np.nan], [1, 2], identity)
