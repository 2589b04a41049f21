import numpy as np
import pandas as pd
import pytest

from dre import AutoRatio, FredholmRatio, KLRatio, LogisticRatio, Roles, SeparateDensityRatio


@pytest.mark.parametrize("estimator", [AutoRatio, SeparateDensityRatio, LogisticRatio, KLRatio, FredholmRatio])
def test_a_weight_of_two_is_a_repeated_row(estimator, gaussians):
    source, target, _ = gaussians(300, 300)
    counts = np.random.default_rng(0).integers(1, 4, (2, 300))
    repeated = [frame.loc[frame.index.repeat(count)] for frame, count in zip((source, target), counts, strict=True)]
    copies = estimator(random_state=0).fit(*repeated).weights_
    roles = Roles(source_weight="count", target_weight="count")
    weighted = estimator(roles=roles, random_state=0).fit(
        source.assign(count=counts[0]), target.assign(count=counts[1])
    )
    summed = np.bincount(repeated[0].index, copies)
    assert weighted.weights_ == pytest.approx(summed / summed.mean(), rel=1e-3)


def stratified(rows, share, rng):
    """Half of the rows are rich, standing for `share` of a population."""
    rich = np.arange(rows) % 2 == 0
    return pd.DataFrame({"income": rng.normal(2.0 * rich), "rich": rich, "w": 1000 * np.where(rich, share, 1 - share)})


def test_a_stratified_target_gives_its_population():
    rng = np.random.default_rng(0)
    source, target = stratified(3000, 0.5, rng).drop(columns="w"), stratified(3000, 0.12, rng)
    weights = AutoRatio(roles=Roles(target_weight="w"), random_state=0).fit(source, target).weights_
    assert np.average(source.rich, weights=weights) == pytest.approx(0.12, abs=0.015)


def test_two_designs_of_one_population_are_no_shift():
    rng = np.random.default_rng(0)
    source, target = stratified(2000, 0.1, rng), stratified(3600, 0.5, rng).drop(columns="w")
    target = pd.concat([target[target.rich][:200], target[~target.rich]])
    ratio = AutoRatio(roles=Roles(source_weight="w"), random_state=0).fit(source, target)
    assert ratio.diagnosis_.verdict == "no-shift"
    assert ratio.weights_ == pytest.approx(source.w / source.w.mean())


def test_rows_of_no_weight_do_not_count(gaussians, error):
    source, target, truth = gaussians()
    target = pd.concat([target.assign(w=1), (target - 30).assign(w=0)])
    ratio = AutoRatio(roles=Roles(target_weight="w"), random_state=0).fit(source, target)
    assert error(ratio.weights_, truth) < 0.05


def test_a_table_of_counts_gives_the_ratio_of_its_counts():
    cells = pd.MultiIndex.from_product([list("nesw"), list("abcde")], names=["region", "plan"]).to_frame(index=False)
    source, target = cells.assign(n=5000), cells.assign(n=np.where(cells.region == "n", 20_000, 5000))
    ratio = AutoRatio(roles=Roles(source_weight="n", target_weight="n"), random_state=0).fit(source, target)
    assert ratio.weights_ == pytest.approx(target.n / target.n.mean(), rel=0.03)


def test_a_few_heavy_rows_beyond_the_source_are_uncovered(gaussians):
    source, target, _ = gaussians(1000, 1000, mean=0)
    target = target.assign(a=target.a.where(target.index >= 5, 20), w=np.where(target.index >= 5, 1, 199))
    ratio = AutoRatio(roles=Roles(target_weight="w"), random_state=0).fit(source, target)
    assert ratio.diagnosis_.uncovered_share == pytest.approx(0.5, abs=0.01)
