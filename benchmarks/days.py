"""How often random days of one period are called no-shift: `python -m benchmarks.days flights.parquet`.

The table is the one that examples/flights_weekly.py writes.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd

from dre import Roles
from dre.ratio.steps import prepare

DRAWS, DAYS = 60, 63
TARGET_DAYS = 1, 7, 21


def main(file: str) -> None:
    table = pd.read_parquet(file)
    day = table.departure.dt.day_of_year
    for target_days in TARGET_DAYS:
        for time in "departure", None:
            random, verdicts = np.random.default_rng(0), Counter[str]()
            for seed in range(DRAWS):
                days = random.integers(1, 365 - DAYS) + random.permutation(DAYS)
                source, target = table[day.isin(days[target_days:])], table[day.isin(days[:target_days])]
                verdicts[prepare(source, target, Roles(label="late", key="id", time=time), seed).diagnosis.verdict] += 1
            print(f"{target_days} of {DAYS} days, time {'named' if time else 'unnamed'}: {dict(verdicts)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
