"""The source and the target, from wherever the settings say they are."""

from dataclasses import dataclass, replace

import pandas as pd

from dre.errors import InputError
from dre.settings import Settings
from dre.tables import read_table, redact, split_table


@dataclass(frozen=True, repr=False, eq=False)
class Samples:
    """Two tables, as the gate's frames, and where they came from, without any password."""

    source: pd.DataFrame
    target: pd.DataFrame
    source_name: str = "source"
    target_name: str = "target"

    def __repr__(self) -> str:
        return f"{len(self.source):,} source rows and {len(self.target):,} target rows"


def read_samples(settings: Settings) -> Samples:
    if settings.table and settings.split:
        source, target = split_table(read_table(settings.table, settings.reading), settings.split)
        name = redact(settings.table)
        return Samples(source, target, f"the source rows of {name}", f"the target rows of {name}")
    first, second = settings.locations
    readings = settings.reading, replace(settings.reading, query=settings.target_query or settings.query)
    if first == second and settings.query and not settings.target_query:
        raise InputError(
            "The source and the target are the same query. Add --target-query, or use --table and --split."
        )
    return Samples(read_table(first, readings[0]), read_table(second, readings[1]), redact(first), redact(second))
