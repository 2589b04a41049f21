"""Columns that name or stamp a row rather than describe it. Each function gives the reason, or None."""

import re

import numpy as np

from dre.features.cells import Cells
from dre.features.columns import Column, Pair

# With fewer rows, any column may be free of repeats by chance.
MIN_ROWS = 10
# Not 1, because records are sometimes repeated.
UNIQUE_SHARE = 0.95
# Random whole numbers that should repeat this often never all differ (a chance of e⁻¹²): they were dealt out.
EXPECTED_REPEATS = 12
# Samples that share fewer of their rows' values than this have nothing in common.
SHARED = 0.05
# The years 2000 to 2040 in seconds since 1970.
EPOCH = (9.46e8, 2.21e9)

_ID_WORDS = {"id", "uuid", "guid", "key", "index", "idx", "rowid", "rownum", "row", "serial", "seq", "unnamed", "pk"}
_STAMP_WORDS = {"timestamp", "ts", "loaded", "ingested", "inserted", "extracted", "exported", "etl", "snapshot"}
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _named_as_id(name: str) -> bool:
    words = words_of(name)
    # "index" and "key" say so only alone: a price index is a feature.
    return bool(words) and (words[-1] in ("id", "uuid", "guid") or set(words) <= _ID_WORDS | {"number", "no", "num"})


def _named_as_stamp(name: str) -> bool:
    words = words_of(name)
    return not _STAMP_WORDS.isdisjoint(words) or words in (["load", "time"], ["load", "date"])


def unique_text(source: Cells, target: Cells) -> str | None:
    """Checked before levels are built, which for a million identifiers would take seconds."""
    rows = [cells.counts.sum() for cells in (source, target)]
    unique = all(len(cells.counts) >= UNIQUE_SHARE * n for cells, n in zip((source, target), rows, strict=True))
    return (
        "an identifier or free text: its values hardly repeat" if unique and rows[0] >= MIN_ROWS and rows[1] else None
    )


def identifier(column: Column, values: Pair) -> str | None:
    source, target = (side[~np.isnan(side)] if np.isnan(side).any() else side for side in values)
    if not len(source) or not len(target):
        return None
    if column.kind == "category":
        return _foreign_levels(column, source.astype(int), target.astype(int))
    if column.kind == "date":
        return _stamp(column, source, target)
    return _counter(column, source, target) or _number_stamp(column, source, target)


def _foreign_levels(column: Column, source: np.ndarray, target: np.ndarray) -> str | None:
    counts = np.bincount(source, minlength=len(column.levels))
    if (counts[target] > 0).mean() > SHARED:
        return None
    mostly_unique = len(column.levels) > max(2 * MIN_ROWS, (len(source) + len(target)) / 2)
    if mostly_unique or _named_as_id(column.name) or _UUID.fullmatch(column.levels[0]):
        return "an identifier: the samples share next to none of its values"
    return None


def _beyond(source: np.ndarray, target: np.ndarray) -> bool:
    """Whether most of the target lies outside the source's range."""
    return bool(((target < source.min()) | (target > source.max())).mean() > 0.5)


def _stamp(column: Column, source: np.ndarray, target: np.ndarray) -> str | None:
    if _beyond(source, target):
        return "a timestamp: it alone tells the samples apart"
    if _named_as_stamp(column.name) or all((np.diff(side) >= 0).all() for side in (source, target)):
        return "a timestamp: it records when the rows arrived"
    return None


def _whole(values: np.ndarray) -> bool:
    return bool((values[:64] % 1 == 0).all() and (values == np.rint(values)).all())


def _counter(column: Column, source: np.ndarray, target: np.ndarray) -> str | None:
    if not (_whole(source) and _whole(target)):
        return None
    named = _named_as_id(column.name)
    if named and _beyond(source, target):
        return "an identifier: it alone tells the samples apart"
    if len(source) < MIN_ROWS or any(np.ptp(side) + 1 < len(side) * UNIQUE_SHARE for side in (source, target)):
        return None
    if len(np.unique(source[:1000])) < len(source[:1000]) / 2:
        return None
    distinct = np.unique(source), np.unique(target)
    if len(distinct[0]) < UNIQUE_SHARE * len(source) or len(distinct[1]) < UNIQUE_SHARE * len(target):
        return None
    if named:
        return "an identifier: its values hardly repeat"
    sides = (distinct[0], len(source)), (distinct[1], len(target)), (np.union1d(*distinct), len(source) + len(target))
    return "a counter: whole numbers, each used once" if any(_dealt_out(*side) for side in sides) else None


def _dealt_out(distinct: np.ndarray, rows: int) -> bool:
    """Whether whole numbers repeat far less than any random draw from their range would, as a price does."""
    if len(distinct) < MIN_ROWS or np.abs(distinct).max() > 2**53:
        return False
    places = np.ptp(distinct) / np.gcd.reduce(np.diff(distinct).astype(np.int64)) + 1
    expected = rows + places * np.expm1(-rows / places)
    return bool(places == rows == len(distinct) or rows - len(distinct) <= (expected - EXPECTED_REPEATS) / 5)


def epoch_unit(values: np.ndarray) -> float | None:
    """The ticks in a second, if the numbers can be recent times counted from 1970."""
    low, high = np.nanmin(values), np.nanmax(values)
    return next((unit for unit in (1.0, 1e3, 1e6, 1e9) if EPOCH[0] * unit <= low and high <= EPOCH[1] * unit), None)


def _number_stamp(column: Column, source: np.ndarray, target: np.ndarray) -> str | None:
    """A timestamp stored as a number. Its size alone is no proof, for a change of units would give any column that."""
    named = _named_as_stamp(column.name)
    as_date = 19700101 <= source[0] <= 21001231 and "date" in words_of(column.name)
    if not (named or as_date or epoch_unit(source[:1])) or not _beyond(source, target):
        return None
    timely = not {"time", "date", "at", "epoch", "created", "updated"}.isdisjoint(words_of(column.name))
    running = all(_whole(side) and (np.diff(side) >= 0).all() for side in (source, target))
    if named or as_date or ((timely or running) and epoch_unit(np.concatenate([source, target]))):
        return "a timestamp: it alone tells the samples apart"
    return None
