"""The clock and the calendar: which rows share a period, and which columns only say what period it is."""

import numpy as np
import pandas as pd

from dre.features.columns import Column, Pair
from dre.features.identifiers import words_of
from dre.folds import FOLDS

# Seconds in a day, six hours, an hour, ten minutes and a minute: the first that gives every fold a period is used.
PERIODS = (86_400, 21_600, 3_600, 600, 60)
# A sample with more of its rows than this on dates that the other lacks spans another period.
UNSHARED = 0.05

# The calendar's units, coarsest first, with the values they can take.
_UNITS = {"year": (0, 2200), "quarter": (0, 4), "month": (0, 12), "week": (0, 54), "day": (0, 366)}
_CYCLES = {"weekday": (0, 7), "hour": (0, 24)}
_SHORT = {"yr": "year", "qtr": "quarter", "mon": "month", "mnth": "month", "wk": "week", "dow": "weekday", "hr": "hour"}
_SHORT |= {"dayofyear": "day", "dayofmonth": "day", "doy": "day", "yday": "day", "mday": "day", "dayofweek": "weekday"}
_SHORT |= {"weekofyear": "week", "isoweek": "week", "yearmonth": "month", "yearweek": "week", "period": "month"}
# "hours_per_week" and "year_built" describe a row; they do not date it.
_DESCRIBING = {"per", "last", "next", "prev", "previous", "birth", "born", "built", "model", "since", "age", "is", "a"}
_WEEKDAYS = {"mon", "tue", "wed", "thu", "fri", "sat", "sun"}


def period_starts(seconds: np.ndarray) -> np.ndarray | None:
    """The start of each row's period, or None if the sample has too few different times to fill the folds."""
    for length in PERIODS:
        starts = np.floor(seconds / length) * length
        if len(pd.unique(starts[~np.isnan(starts)])) >= FOLDS:
            return starts
    return None


def comes_later(times: Pair) -> bool:
    """Whether the target follows the source, a few stragglers apart."""
    source, target = (side[~np.isnan(side)] for side in times)
    if not len(source) or not len(target):
        return False
    return bool(np.quantile(source, 1 - UNSHARED) <= np.quantile(target, UNSHARED) and source.min() < target.max())


def calendar_unit(column: Column, values: Pair) -> str | None:
    """The unit of the calendar that a column counts, going by its name and its values."""
    words = [_SHORT.get(word, word) for word in words_of(column.name)]
    units = [word for word in words if word in _UNITS or word in _CYCLES]
    if not units or column.kind == "date" or not _DESCRIBING.isdisjoint(words):
        return None
    weekdays = column.levels and all(level[:3].lower() in _WEEKDAYS for level in column.levels)
    unit = "weekday" if weekdays or units == ["day", "week"] else units[0]
    if column.kind == "category":
        return unit
    numbers = pd.unique(np.concatenate(values))
    numbers = numbers[~np.isnan(numbers)]
    low, high = (_UNITS | _CYCLES)[unit]
    # A bare "week" may count on past the year's end, or be written 202405.
    bare = set(words) <= {*_UNITS, "number", "num", "no", "index", "of"}
    return unit if (numbers % 1 == 0).all() and (bare or low <= numbers.min() <= numbers.max() <= high) else None


def period_markers(units: dict[str, str], values: dict[str, Pair], later: bool) -> list[str]:
    """Those of the calendar columns `units` that merely tell the samples' periods apart.

    `later` says that a clock already shows the target to be a later period.
    """
    dating = [name for unit in _UNITS for name in units if units[name] == unit]
    apart = later or _unshared([values[name] for name in dating])
    markers = [
        name
        for name in dating
        if (apart or units[name] == "day") and (_unshared([values[name]]) or _unshared([values[name][::-1]]))
    ]
    # Columns that each span the same values can still name different dates together. The finest goes first.
    kept = [name for name in dating if name not in markers]
    while _unshared([values[name] for name in kept]):
        markers.append(kept.pop())
    return markers + [name for name in units if apart and units[name] in _CYCLES and _unshared([values[name]])]


def _unshared(columns: list[Pair]) -> bool:
    """Whether the second sample has more rows with combinations that the first lacks than chance explains."""
    if not columns:
        return False
    rows = len(columns[0][0])
    codes = joint_codes([np.concatenate(pair) for pair in columns])
    counts = np.bincount(codes[:rows], minlength=codes.max() + 1)
    # The share of values seen once is the chance that another row of the same sample is new (Good and Turing).
    by_chance = min((counts == 1).sum() / rows, 0.9)
    return bool((counts[codes[rows:]] == 0).mean() > by_chance + UNSHARED)


def joint_codes(columns: list[np.ndarray]) -> np.ndarray:
    """One code for each combination of values."""
    codes = np.zeros(len(columns[0]), np.int64)
    for values in columns:
        own, distinct = pd.factorize(values, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes
