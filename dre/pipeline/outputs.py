"""The files that a command leaves behind: checked early, and written whole or not at all."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from dre.errors import InputError
from dre.pipeline.outcome import Outcome
from dre.pipeline.summary import summary_text
from dre.settings import Settings
from dre.tables import partitions, write_csv

WEIGHTS, REPORT, SUMMARY = "weights.csv", "report.html", "summary.json"


def check_outputs(settings: Settings) -> None:
    for name in WEIGHTS, REPORT, SUMMARY:
        check_file(settings.out / name, settings.locations)


def check_file(file: Path, inputs: Iterable[str]) -> None:
    """Refuse an output that cannot be written, or that would overwrite or join an input."""
    if file.is_dir():
        raise InputError(f"The output {file} is a folder. Choose another --out.")
    check_folder(file.parent)
    for location in inputs:
        if _is_read_from(file.resolve(), location):
            raise InputError(f"The output {file} would also be an input. Choose another --out.")


def check_folder(folder: Path) -> None:
    """Refuse a folder that can be neither made nor written to."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write to {folder}: {nearest} is a file. Choose another place.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: {nearest} is read-only. Choose another place.")


def _is_read_from(file: Path, location: str) -> bool:
    location = location.removeprefix("file://").removeprefix("sqlite:///")
    if "://" in location:
        return False
    place = Path(location).expanduser().resolve()
    # A file inside a folder of partitions, or one that a glob matches, would be read as data the next time.
    if file.is_relative_to(place) or file.match(str(place)):
        return True
    return file.exists() and any(Path(part).exists() and file.samefile(part) for part in partitions(location))


def weight_table(weights: np.ndarray, source: pd.DataFrame, key: str | None) -> pd.DataFrame:
    """A line for each source row, with its key if it has one."""
    return beside(source[[key] if key else []], pd.DataFrame({"weight": weights}))


def beside(kept: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, then ours. One of theirs that has a name of ours gets the prefix `input_`."""
    for name in kept.columns.intersection(results.columns):
        free = name
        while free in kept:
            free = f"input_{free}"
        kept = kept.rename(columns={name: free})
    return pd.concat([kept.reset_index(drop=True), results], axis=1)


def write_outputs(folder: Path, outcome: Outcome, source: pd.DataFrame, report: str) -> None:
    """Replace an earlier run's files with this run's. Where there is a summary, the other files are of its run."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".draft-") as scratch:
        draft = Path(scratch)
        if outcome.fit:
            write_csv([weight_table(outcome.fit.weights, source, outcome.schema.roles.key)], draft / WEIGHTS)
        (draft / REPORT).write_text(report, encoding="utf-8")
        (draft / SUMMARY).write_text(summary_text(outcome))
        (folder / SUMMARY).unlink(missing_ok=True)
        for name in (WEIGHTS, REPORT, SUMMARY):
            if (draft / name).exists():
                (draft / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
