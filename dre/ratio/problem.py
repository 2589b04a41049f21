"""The first step of a fit: freeze the features, folds and row weights, and judge the shift."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dre.errors import InputError
from dre.features import Schema, as_frame, clumping, sampling
from dre.folds import FOLDS, Sampling
from dre.ratio import verdict
from dre.ratio.folded import Folded
from dre.ratio.model import Encoder
from dre.ratio.repeats import record_numbers
from dre.roles import Roles
from dre.shift.coverage import uncovered_above, uncovered_in_column
from dre.shift.diagnosis import Diagnosis
from dre.shift.trust import bin_shares
from dre.threads import in_parallel, single_blas

MIN_ROWS = 2 * FOLDS
# Fewer uncovered rows than this are the ordinary tail of a shift, and still tell its slope.
HARMLESS_SHARE = 0.02


@dataclass(frozen=True)
class Problem:
    """Everything that the methods share.

    Attributes:
        folded: The distinct source and covered target rows. It is None when there is no overlap.
        source_rows: Where each source row is in `folded`.
        covered: For each target row, whether the source has rows like it.
        target_shares: The distribution of each column over the whole target.
    """

    encoder: Encoder
    folded: Folded | None
    source_rows: np.ndarray
    covered: np.ndarray
    source: Sampling
    target: Sampling
    target_shares: np.ndarray
    diagnosis: Diagnosis

    @property
    def schema(self) -> Schema:
        return self.encoder.schema


@single_blas()
def prepare(source: Any, target: Any, roles: Roles | None = None, random_state: Any = 0) -> Problem:
    source, target, seed = as_frame(source), as_frame(target), as_seed(random_state)
    schema = Schema.infer(source, target, roles or Roles())
    if not schema.of("ratio"):
        raise InputError("No column is left to compare the source and the target on. " + verdict.aside_text(schema))
    values = np.concatenate([schema.matrix(source).T, schema.matrix(target).T], axis=1)
    is_target = np.arange(values.shape[1]) >= len(source)
    samplings = sampling(source, target, schema)
    weight, group = (np.concatenate([getattr(side, part) for side in samplings]) for part in ("weight", "group"))

    # The copies of a record become one row with their summed weight, and share a group across the samples.
    record = record_numbers(values, is_target, group)
    group = pd.factorize(group[np.unique(record, return_index=True)[1]][record])[0]
    distinct, position = _interleaved(2 * record + is_target, is_target, seed)
    rows = Sampling(np.bincount(position, weight), group[distinct])
    values, side = values.take(distinct, axis=1), is_target[distinct]
    _check_size(rows, side)

    outside = _uncovered_by_column(values, side, rows.weight > 0, schema)
    encoder = Encoder.learn(schema, values)
    whole = Folded.of(encoder.encode(values), side, rows, seed)
    del values
    uncovered = np.logical_or.reduce(list(outside.values()))

    def share(mask: np.ndarray) -> float:
        return float(np.average(mask[side], weights=rows.weight[side]))

    def without(mask: np.ndarray) -> Folded | None:
        """The surveyed rows outside `mask`, if enough of the target is left to train and stop a model in each fold."""
        left = ~mask & side & (rows.weight > 0)
        if share(mask) >= verdict.NO_OVERLAP or len(np.unique(whole.fold[left])) < 3:
            return None
        return (whole.take(np.flatnonzero(~mask)) if share(mask) > HARMLESS_SHARE else whole).surveyed()

    folded = surveyed = without(uncovered)
    if surveyed:
        judged = replace(whole, surveys=surveyed.surveys)
        cut = uncovered_above(surveyed.survey_scores(len(surveyed.searched)), surveyed.searched.is_target)
        if np.isfinite(cut):
            uncovered = uncovered | (side & (judged.survey_scores() >= cut))
            folded = without(uncovered)
        whole = judged

    shares = [bin_shares(whole.sample.rows, rows.weight * (side == is_it)) for is_it in (False, True)]
    by_column = {name: share(mask) for name, mask in outside.items()}
    diagnosis = verdict.diagnose(encoder, whole, folded, shares, share(uncovered), by_column)
    if clumps := diagnosis.verdict != "no-shift" and clumping(source, target, schema):
        diagnosis = replace(diagnosis, notes=(*diagnosis.notes, clumps))
    kept = ~uncovered if share(uncovered) > HARMLESS_SHARE else np.ones(len(side), bool)
    return Problem(
        encoder,
        folded,
        (kept.cumsum() - 1)[position[~is_target]],
        ~uncovered[position[is_target]],
        replace(samplings[0], group=group[~is_target]),
        replace(samplings[1], group=group[is_target]),
        shares[1],
        diagnosis,
    )


def as_seed(random_state: Any) -> int:
    """One integer from None, an integer, or a NumPy generator of either kind."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**31))


def _interleaved(identity: np.ndarray, is_target: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, shuffled so that source and target take turns; and each row's position among them."""
    codes = pd.factorize(identity)[0]
    first = np.unique(codes, return_index=True)[1]
    turn, rng = np.empty(len(first), np.intp), np.random.default_rng(seed)
    for side in (~is_target[first], is_target[first]):
        turn[side] = rng.permutation(int(side.sum()))
    order = np.argsort(turn, kind="stable")
    return first[order], np.argsort(order)[codes]


def _check_size(rows: Sampling, is_target: np.ndarray) -> None:
    for name, side in (("source", ~is_target), ("target", is_target)):
        groups = rows.group[side & (rows.weight > 0)]
        if len(groups) < MIN_ROWS:
            raise InputError(f"The {name} has {len(groups)} distinct rows, and the folds need at least {MIN_ROWS}.")
        if (count := len(pd.unique(groups))) < FOLDS:
            raise InputError(
                f"The rows of the {name} fall into {count} groups or periods, and the folds need at least {FOLDS}. "
                "Give more rows, or name a finer group."
            )


def _uncovered_by_column(
    values: np.ndarray, is_target: np.ndarray, counts: np.ndarray, schema: Schema
) -> dict[str, np.ndarray]:
    columns, source_rows, target_rows = schema.of("ratio"), ~is_target & counts, np.flatnonzero(is_target)

    def check(j: int) -> np.ndarray:
        mask, category = np.zeros(len(is_target), bool), columns[j].kind == "category"
        source, target = values[j][source_rows], values[j][target_rows]
        mask[target_rows] = uncovered_in_column(source, target, category=category, columns=len(columns))
        return mask

    return dict(zip((column.name for column in columns), in_parallel(check, range(len(columns))), strict=True))
