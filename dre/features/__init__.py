"""The one gate through which every table becomes features."""

from dre.features.clumps import clumping
from dre.features.columns import Column
from dre.features.frames import as_frame, find_column, require_column
from dre.features.groups import sampling
from dre.features.naming import ignore_source_only, source_only_columns
from dre.features.role_columns import read_key, read_label, read_time
from dre.features.schema import Schema

__all__ = [
    "Column",
    "Schema",
    "as_frame",
    "clumping",
    "find_column",
    "ignore_source_only",
    "read_key",
    "read_label",
    "read_time",
    "require_column",
    "sampling",
    "source_only_columns",
]
