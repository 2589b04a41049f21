"""What a file cannot say about itself."""

import codecs
from dataclasses import dataclass

from dre.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table.

    Attributes:
        encoding: Of a text file. The default is UTF-8.
        decimal: "." or ",", for numbers such as 1,234 that do not show which mark they use.
        query: The SQL that selects the rows, when the location is a database.
        sheet: The sheet of a workbook, when several hold data.
    """

    encoding: str | None = None
    decimal: str | None = None
    query: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"{self.encoding!r} is no encoding. Try utf-8, utf-16 or cp1252.") from None


DEFAULTS = ReadOptions()
