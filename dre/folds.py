"""How rows were sampled, and the one splitter that respects it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

FOLDS, DAY = 5, 86_400
# Groups last if more rows than this are in groups that begin before another has ended.
OVERLAP = 0.05


@dataclass(frozen=True)
class Sampling:
    """What makes the rows of one sample unequal or dependent.

    Attributes:
        weight: Each row's sampling weight.
        group: An integer for each row. Rows that share it are dependent, and count as one.
        time: Each row's time in seconds, if the table has a clock.
        clump: Where the groups are parts of periods, cut finer only to fill the folds: each row's whole period.
    """

    weight: np.ndarray
    group: np.ndarray
    time: np.ndarray | None = None
    clump: np.ndarray | None = None

    @classmethod
    def independent(cls, rows: int) -> Self:
        return cls(np.ones(rows), np.arange(rows))

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(None if part is None else part[rows] for part in vars(self).values()))  # type: ignore[arg-type]

    @property
    def in_clumps(self) -> Self:
        """The same with whole periods as groups, however few they are."""
        return self if self.clump is None else replace(self, group=self.clump)

    @property
    def in_time(self) -> Self:
        """The same with groups that follow each other. Where groups last, as the shops of a panel do, days stand in."""
        if self.time is None:
            return self
        rows = pd.Series(self.time).groupby(self.group)
        spans = pd.DataFrame({"start": rows.min(), "end": rows.max(), "rows": rows.size()}).sort_values(
            ["start", "end"]
        )
        if spans.rows[spans.start < spans.end.cummax().shift()].sum() <= OVERLAP * len(self):
            return self
        days = self.time // DAY
        moments = days if len(np.unique(days[~np.isnan(days)])) >= FOLDS else self.time
        return replace(self, group=pd.factorize(moments, use_na_sentinel=False)[0])

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum of `values` in each group: the independent pieces from which a variance is taken."""
        return np.bincount(pd.factorize(self.group)[0], values)

    def folds(self, seed: int, count: int = FOLDS, strata: np.ndarray | None = None) -> np.ndarray:
        """A random fold for each row. Groups stay whole, and each stratum is dealt evenly."""
        codes, groups = pd.factorize(self.group)
        order = np.random.default_rng(seed).permutation(len(groups))
        if strata is not None:
            stratum = np.bincount(codes, pd.factorize(strata)[0]) / np.bincount(codes)
            order = order[np.argsort(stratum[order], kind="stable")]
        fold = np.empty(len(groups), np.int8)
        fold[order] = np.arange(len(groups)) % count
        return fold[codes]

    def splits(self, seed: int, count: int = FOLDS, strata: np.ndarray | None = None) -> list[tuple[np.ndarray, ...]]:
        """Masks of training and held-out rows. With a clock, each split trains on the past only, oldest first."""
        if self.time is None:
            fold = self.folds(seed, count, strata)
            pairs = [(fold != k, fold == k) for k in range(count)]
        else:
            # The older half always trains, so that no model is starved of rows.
            start = pd.Series(self.time).groupby(self.in_time.group).transform("min").to_numpy()
            cuts = np.nanquantile(start, np.linspace(0.5, 1, count, endpoint=False), method="higher")
            if cuts[-1] == np.nanmin(start):
                cuts[-1] = np.nanmax(start)
            block = np.searchsorted(cuts, np.nan_to_num(start, nan=-np.inf), side="right")
            pairs = [(block < k, block == k) for k in range(1, count + 1)]
        return [(train, held) for train, held in pairs if train.any() and held.any()]
