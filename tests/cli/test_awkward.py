"""Awkward tables through `dre weigh`: each gives the clean tables' weights, or its own right answer."""

import io
import uuid

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def weigh(command, tmp_path_factory):
    def run(source, target, *flags, **saving):
        folder = tmp_path_factory.mktemp("weigh")
        for name, table in (("s.csv", source), ("t.csv", target)):
            (folder / name).write_text(table if isinstance(table, str) else table.to_csv(index=False, **saving))
        done = command(folder, "weigh", "--source", "s.csv", "--target", "t.csv", *flags)
        done.weights = pd.read_csv(io.StringIO(done.out)).weight.to_numpy() if done.status == 0 else None
        return done

    return run


@pytest.fixture(scope="module")
def clean(draw_rows, weigh):
    source, target = (draw_rows(400, mean, seed).drop(columns="y").round(4) for seed, mean in enumerate((0, 1)))
    return source, target, weigh(source, target).weights


def test_weights_rise_as_the_true_ratio_does(clean):
    source, _, weights = clean
    assert np.corrcoef(np.log(weights), source.x)[0, 1] > 0.95
    assert weights.mean() == pytest.approx(1)


BYSTANDERS = {
    "row_id": lambda start: np.arange(start, start + 400),
    "token": lambda start: [str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))) for n in range(start, start + 400)],
    "loaded_at": lambda start: pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(start, start + 400), "s"),
    "month": lambda start: 1 + start // 400 * 2 + np.arange(400) % 2,
    "constant": lambda start: 7,
    "empty": lambda start: np.nan,
}


@pytest.mark.parametrize("name", BYSTANDERS)
def test_a_column_that_says_nothing_is_named_and_changes_nothing(name, clean, weigh):
    source, target, weights = clean
    done = weigh(source.assign(**{name: BYSTANDERS[name](0)}), target.assign(**{name: BYSTANDERS[name](400)}))
    assert done.weights == pytest.approx(weights)
    assert repr(name) in done.err


@pytest.mark.parametrize("form", ["reordered", "label in both", "semicolons", "title", "units", "odd names"])
def test_another_form_gives_the_same_weights(form, clean, weigh):
    (source, target, weights), flags, saving = clean, [], {}
    if form == "reordered":
        target = target.assign(extra=1).iloc[:, ::-1].rename(columns=str.upper)
    if form == "label in both":
        source, target, flags = source.assign(y=source.x * 2), target.assign(y=target.x - 9), ["--label", "y"]
    if form == "semicolons":
        saving = {"sep": ";", "decimal": ",", "lineterminator": "\r\n"}
    if form == "title":
        source = "\ufeffSales as of March\n\n" + source.to_csv(index=False).replace("x,shop", " x , shop") + "\n\n"
    if form == "units":
        source, target = (table.assign(x=table.x * 1e-9) for table in (source, target))
    if form == "odd names":
        source, target = (table.set_axis(["weight", "<script>=1+1 温"], axis=1) for table in (source, target))
    assert weigh(source, target, *flags, **saving).weights == pytest.approx(weights, rel=1e-3)


@pytest.mark.parametrize("copies", [1, 5])
def test_the_same_table_gives_weights_of_one(copies, clean, weigh):
    done = weigh(clean[0].loc[clean[0].index.repeat(copies)], clean[0])
    assert (done.weights == 1).all()
    assert "no-shift" in done.err


@pytest.mark.parametrize("values", [np.nan, np.linspace(50, 60, 400) ** 1.5], ids=["empty", "far"])
def test_no_overlap_names_the_column_and_writes_nothing(values, clean, weigh):
    done = weigh(clean[0], clean[1].assign(x=values))
    assert (done.status, done.out) == (3, "")
    assert "'x'" in done.err.splitlines()[-1]


def test_a_new_level_is_uncovered(clean, weigh):
    done = weigh(clean[0], clean[0].assign(shop=clean[0].shop.where(clean[0].index >= 80, "new")))
    assert done.status == 0
    assert "20% of the target lies where the source has no rows, in 'shop'" in done.err


def test_a_word_among_numbers_and_too_few_rows_are_refused(clean, weigh):
    source, target, _ = clean
    word = weigh(source, target.assign(x=target.x.astype(object).where(target.index != 7, "about 3")))
    few = weigh(source, target[:4])
    assert (word.status, few.status) == (2, 2)
    assert all(part in word.err for part in ("t.csv", "'x'", "about 3"))
    assert "at least 10" in few.err
