import uuid

import numpy as np
import pandas as pd
import pytest

from dre import Roles
from dre.features import Schema

N = 1000
START = pd.Timestamp("2024-01-01")


def column(name, make, roles=None):
    """How the column is judged that `make(random, side)` fills, with side 0 for the source and 1 for the target."""
    random = np.random.default_rng(0)
    frames = [pd.DataFrame({"x": random.normal(size=N), name: make(random, side)}) for side in (0, 1)]
    return Schema.infer(*frames, roles).columns[1]


def counter(_, side):
    return np.arange(N) + side * N


ASIDE = {
    "counter": ("v", counter),
    "restarting counter": ("v", lambda r, s: np.arange(N)),
    "shuffled counter": ("v", lambda r, s: r.permutation(counter(r, s))),
    "counter in tens, as floats": ("v", lambda r, s: 10.0 * counter(r, s)),
    "counter with gaps": ("v", lambda r, s: r.choice(8 * N, N, replace=False) + s * 8 * N),
    "counter of repeated records": ("v", lambda r, s: counter(r, s) // 2),
    "counter as text": ("v", lambda r, s: [f"A-{i:05}" for i in counter(r, s)]),
    "uuid": ("v", lambda r, s: [uuid.UUID(bytes=r.bytes(16)) for _ in range(N)]),
    "sparse id": ("orderId", lambda r, s: r.integers(0, 10**12, N)),
    "new customers": ("customer_id", lambda r, s: [f"c{i}" for i in r.integers(0, 100, N) + 50 * s]),
    "ids with some letters": ("invoice_id", lambda r, s: [f"{'' if i % 50 else 'C'}{i}" for i in counter(r, s)]),
    "one id for each load": ("batch_id", lambda r, s: 41 + s),
    "one stamp for each load": ("v", lambda r, s: f"2024-01-0{s + 1} 03:00:00"),
    "running stamp": ("v", lambda r, s: START + pd.to_timedelta(counter(r, s), "s")),
    "stamp in seconds": ("created", lambda r, s: 1.7e9 + 1e4 * (s + r.random(N))),
    "date as a number": ("order_date", lambda r, s: 20240101 + 100 * s + r.integers(0, 28, N)),
    "stamp spread alike": ("v", lambda r, s: START + pd.to_timedelta(r.random(N) * 90, "D")),
    "constant": ("v", lambda r, s: "same"),
    "empty": ("v", lambda r, s: None),
}
KEPT = {
    "ranges that do not meet": ("v", lambda r, s: r.random(N) + 2 * s),
    "whole numbers that do not meet": ("v", lambda r, s: r.integers(0, 3000, N) + 3000 * s),
    "levels that do not meet": ("v", lambda r, s: [f"town {i}" for i in r.integers(0, 50, N) + 50 * s]),
    "one level a side": ("v", lambda r, s: ["US", "UK"][s]),
    "a few ids that do not meet": ("region_id", lambda r, s: r.integers(0, 4, N) + 4 * s),
    "sorted": ("v", lambda r, s: np.sort(r.normal(s, 1, N))),
    "sorted prices": ("v", lambda r, s: np.sort(r.integers(0, 10**7, N))),
    "prices": ("v", lambda r, s: r.lognormal(12, 0.5, N).round()),
    "an index of prices": ("price_index", lambda r, s: r.integers(0, 10**7, N)),
    "ten thousand levels": ("product_id", lambda r, s: [f"p{i}" for i in r.zipf(1.1, N) % 10_000]),
    "emptied in the target": ("v", lambda r, s: None if s else r.random(N)),
    "one value or none": ("v", lambda r, s: np.where(r.random(N) < 0.5, 1, np.nan)),
    "a date that shifts": ("v", lambda r, s: START + pd.to_timedelta(r.normal(300 * s, 300, N), "D")),
}


@pytest.mark.parametrize("case", ASIDE)
def test_set_aside(case):
    found = column(*ASIDE[case])
    assert (found.use, found.levels) == ("none", ())
    assert found.reason


@pytest.mark.parametrize("case", KEPT)
def test_kept(case):
    assert column(*KEPT[case]).use == "both"


def test_random_whole_numbers_are_never_a_counter():
    random = np.random.default_rng(0)
    for rows in (30, 300, 3000):
        source, target = (random.integers(0, np.geomspace(3, 1e8, 150).astype(int), (rows, 150)) for _ in range(2))
        assert len(Schema.infer(source, target).of("ratio")) == 150


def test_a_chosen_feature_is_not_second_guessed():
    assert column("v", counter, Roles(features=["x", "v"])).use == "both"
