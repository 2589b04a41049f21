"""CSV and its kin, as cells of text."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dre.errors import InputError
from dre.tables.layout import HEAD_ROWS, column_names, header_row, records
from dre.tables.options import ReadOptions

# In order of trust: a comma may also be a decimal mark, and so split every row evenly.
SEPARATORS = "\t;|,"
# Characters read at a time. No row may be longer.
BLOCK = 2**23
# Python's own limit on a cell; the rows at the top are cut to it while the header is looked for.
_HEAD_CELL = csv.field_size_limit()


def read_delimited(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[pd.DataFrame]:
    with io.TextIOWrapper(stream, options.encoding or "utf-8") as text:
        head = (text.read(BLOCK) + text.readline(BLOCK)).removeprefix("\ufeff")
        if "\0" in head[:4]:
            raise UnicodeError
        separator, names, start = _layout(head, name)
        blocks = _blocks(head[start:], text, name)
        yield from records((_parse(block, separator, names, name) for block in blocks), name)


def _layout(head: str, name: str) -> tuple[str, list[str], int]:
    """The separator, the names of the columns, and where the rows begin."""
    lines = list(islice(io.StringIO(head), HEAD_ROWS))

    def split(separator: str) -> list[tuple[list[str], int]]:
        shown = (
            "\n" if line.startswith(("# ", "sep=")) and i < len(lines) - 1 else line for i, line in enumerate(lines)
        )
        reader = csv.reader((line[: _HEAD_CELL // 2] for line in shown), delimiter=separator, skipinitialspace=True)
        return [(row, reader.line_num) for row in reader]

    def evenness(separator: str) -> int:
        widths = Counter(len(row) for row, _ in splits[separator] if len(row) > 1)
        return max(widths.values(), default=0)

    splits = {separator: split(separator) for separator in SEPARATORS}
    separator = max(SEPARATORS, key=evenness)
    rows = [row for row, _ in splits[separator]]
    if 2 * evenness(separator) <= sum(map(bool, rows)) and not any("," in line for line in lines[:1]):
        separator, rows = "\x1f", [row for row, _ in splits.setdefault("\x1f", split("\x1f"))]
    position = header_row(rows, name)
    end = splits[separator][position][1]
    return separator, column_names(rows[position]), sum(map(len, lines[:end]))


def _blocks(block: str, text: IO[str], name: str) -> Iterator[str]:
    """Pieces of the file that end where a row ends: outside quotes."""
    while True:
        if block.count('"') % 2:
            lines, size = [block], 0
            while size < BLOCK and (line := text.readline(BLOCK)):
                lines.append(line)
                size += len(line)
                if line.count('"') % 2:
                    break
            block = "".join(lines)
        following = text.read(BLOCK) + text.readline(BLOCK)
        if following and not block.endswith("\n"):
            raise InputError(f"{name} has a row of more than {BLOCK:,} characters, which is the limit. Shorten it.")
        yield block
        if not (block := following):
            return


def _parse(block: str, separator: str, names: list[str], name: str) -> pd.DataFrame:
    ragged = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f" \t\x1a{separator}"):
            return "skip"
        ragged.append(row)
        return "error"

    data = block.encode() or b"\n"
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=judge),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"{name} names {len(names)} columns, but this row has {ragged[0].actual_columns}: {ragged[0].text[:80]!r}. "
            "Complete or remove the row, or put quotes around cells that hold the separator."
        ) from None
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InputError(f"{name} has two columns named {twice!r}. Rename or drop one.")
    if '"' in block and table.num_rows < block.count("\n"):
        _check_quotes(table, separator, name)
    return table.to_pandas(use_threads=False)


def _check_quotes(table: pa.Table, separator: str, name: str) -> None:
    """A quote that is never closed swallows the rows after it without any error."""
    swallowed = rf"\n(?:[^\n{separator}]*[{separator}]){{{min(table.num_columns - 1, 100)}}}"
    for column, cells in zip(table.column_names, table.columns, strict=True):
        if len(found := cells.filter(pc.match_substring_regex(cells, swallowed + r"[^\n]*" + swallowed))):
            raise InputError(
                f"In {name}, column {column!r}, a quote opens before {found[0].as_py()[:40]!r} and takes in the "
                "rows after it. Close or remove the quote."
            )
