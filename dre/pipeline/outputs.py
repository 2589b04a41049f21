"""The files that a command leaves behind: checked early, and written whole or not at all."""

import os
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile

import pandas as pd

from dre.errors import InputError
from dre.features.role_columns import read_weight
from dre.pipeline.outcome import Outcome
from dre.pipeline.samples import Samples
from dre.pipeline.summary import summary_text
from dre.ratio.results import RatioFit
from dre.settings import Settings
from dre.tables import partitions, write_csv
from dre.tables.drafts import drafting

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


def weight_lines(fit: RatioFit, samples: Samples) -> Iterator[pd.DataFrame]:
    """A line for each source row, with its key if it has one. A source that was sampled goes through the ratio."""
    roles = fit.model.schema.roles
    keys = [roles.key] if roles.key else []
    if samples.whole_source is None:
        yield beside(samples.source[keys], pd.DataFrame({"weight": fit.weights}))
        return
    # The mean is known only at the end, and a query may not give its rows in the same order twice.
    with TemporaryFile() as spool:
        batches, rows, total = 0, 0, 0.0
        for batch in samples.whole_source(fit.model.schema):
            weights = fit.model.predict(batch) * read_weight(batch, roles.source_weight, "the source")
            pickle.dump((batch[keys], weights), spool)
            batches, rows, total = batches + 1, rows + len(batch), total + weights.sum()
        spool.seek(0)
        for _ in range(batches):
            kept, weights = pickle.load(spool)
            yield beside(kept, pd.DataFrame({"weight": weights * rows / total}))


def beside(kept: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, then ours. One of theirs that has a name of ours gets the prefix `input_`."""
    for name in kept.columns.intersection(results.columns):
        free = name
        while free in kept:
            free = f"input_{free}"
        kept = kept.rename(columns={name: free})
    return pd.concat([kept.reset_index(drop=True), results], axis=1)


def write_outputs(folder: Path, outcome: Outcome, samples: Samples, report: str) -> None:
    """Replace an earlier run's files with this run's. Where there is a summary, the other files are of its run."""
    with drafting(folder) as draft:
        if outcome.fit:
            write_csv(weight_lines(outcome.fit, samples), draft / WEIGHTS)
        (draft / REPORT).write_text(report, encoding="utf-8")
        (draft / SUMMARY).write_text(summary_text(outcome))
        (folder / SUMMARY).unlink(missing_ok=True)
        for name in (WEIGHTS, REPORT, SUMMARY):
            if (draft / name).exists():
                (draft / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
