import numpy as np
import pandas as pd
import pytest

from dre import AutoRatio, KLRatio, NoOverlapError, Roles
from dre.ratio.steps import prepare


def mixed(rows, rng):
    x = rng.normal(size=(rows, 3))
    table = pd.DataFrame({"skewed": np.exp(2 * x[:, 0]), "close": x[:, 0] + x[:, 1], "rare": x[:, 2] > 2})
    return table.assign(
        level=rng.geometric(0.3, rows).astype(str).astype(object) + "th", gaps=table.close.where(x[:, 2] > -1)
    )


def test_halves_of_one_table_are_no_shift():
    verdicts = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        verdicts.append(prepare(mixed(400, rng), mixed(rng.choice([40, 400]), rng)).diagnosis.verdict)
    assert verdicts.count("no-shift") >= 57


@pytest.mark.parametrize("case", ["two samples", "the same frame", "repeated records", "records in both"])
def test_no_shift_gives_weights_of_one(case, gaussians):
    source, target, _ = gaussians(400, 400, mean=0)
    if case == "the same frame":
        target = source
    if case == "repeated records":
        source, target = (frame.loc[frame.index.repeat(8)] for frame in (source, target))
    if case == "records in both":
        target = pd.concat([source[:200], target[:200]])
    ratio = AutoRatio(random_state=0).fit(source, target)
    assert (ratio.diagnosis_.verdict, ratio.result_.selected) == ("no-shift", "none")
    assert (ratio.weights_ == 1).all()
    assert ratio.predict(target) == pytest.approx(1)


def test_a_shift_that_no_column_shows_alone(gaussians):
    source, target, _ = gaussians(mean=0)
    target["b"] = 0.6 * target.a + 0.8 * target.b
    diagnosis = prepare(source, target).diagnosis
    assert (diagnosis.verdict, set(diagnosis.drivers)) == ("shift", {"a", "b"})


def test_balance_before_and_after(gaussians):
    diagnosis = AutoRatio(random_state=0).fit(*gaussians(4000, 4000)[:2]).diagnosis_
    assert diagnosis.balance.before["a"] == pytest.approx(0.383, abs=0.025)  # 2Φ(½) − 1
    assert diagnosis.balance.after["a"] < 0.04
    assert diagnosis.effective_size == pytest.approx(4000 / np.e, rel=0.2)
    assert (diagnosis.drivers, diagnosis.reliable) == (("a",), True)


@pytest.mark.parametrize("case", ["ranges", "empty", "gap", "level", "combination"])
def test_no_overlap_names_the_column(case, gaussians):
    source, target, _ = gaussians(600, 600, mean=0)
    if case == "ranges":
        target["b"] += 12
    if case == "empty":
        target["b"] = np.nan
    if case == "gap":
        source["b"] += 12 * np.sign(source.c)
    if case == "level":
        source["b"], target["b"] = np.where(source.b > 0, "north", "south"), np.where(target.b > 0, "east", "west")
    if case == "combination":
        source["b"], target["b"] = source.a + source.b / 50, target.a + target.b / 50 + 0.7
    with pytest.raises(NoOverlapError, match="'b'"):
        KLRatio(random_state=0).fit(source, target)


@pytest.mark.parametrize("case", ["range", "level"])
def test_a_fifth_uncovered_leaves_weights_for_the_rest(case, gaussians, error):
    source, target, truth = gaussians(2000, 2000)
    if case == "range":
        target.loc[:399, "b"] += 15
    else:
        source["b"], target["b"] = np.where(source.b > 0, "north", "south"), np.where(target.b > 0, "north", "south")
        target.loc[:399, "b"] = "west"
    ratio = AutoRatio(random_state=0).fit(source, target)
    assert ratio.diagnosis_.uncovered_share == pytest.approx(0.2, abs=0.02)
    assert not ratio.result_.covered[:400].any()
    assert error(ratio.weights_, truth) < 0.03
    assert np.isfinite(ratio.predict(target)).all()


def days(count, rng, first=0):
    day = np.repeat(np.arange(count), 40)
    weather = {name: rng.normal(size=count)[day] for name in ("wind", "heat")}
    return pd.DataFrame({"visit": day + first, "own": rng.normal(size=len(day)), **weather})


def test_groups_count_as_one():
    named, unnamed = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        source, target = days(40, rng), days(10, rng, first=40)
        named.append(prepare(source, target, Roles(group="visit")).diagnosis.verdict)
        unnamed.append(prepare(source, target, Roles(ignore=["visit"])).diagnosis.verdict)
    assert named.count("no-shift") >= 18
    assert unnamed.count("no-shift") <= 2


def test_a_real_shift_shows_through_groups(error):
    rng = np.random.default_rng(0)
    source, target = days(50, rng), days(30, rng, first=50)
    target["own"] += 1
    ratio = AutoRatio(roles=Roles(group="visit"), random_state=0).fit(source, target)
    assert error(ratio.weights_, np.exp(source.own)) < 0.15


def test_bystanders_of_a_weak_shift_are_not_named(gaussians):
    for seed in range(4):
        source, target, _ = gaussians(15_000, 15_000, columns=12, mean=0.15, seed=seed)
        target[["b", "c"]] += 0.15
        assert set(prepare(source, target).diagnosis.drivers) == {"a", "b", "c"}
