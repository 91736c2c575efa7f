"""The rows of a catalog export, whatever its columns are called. docs/reference/logs.md says what they hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from typing import NamedTuple

from lineage_miner.core.errors import InputError
from lineage_miner.sources.formats import NULLS, Row, plain
from lineage_miner.sources.records import UnreadableError

HISTORIES = "table_histories"
"""The first word in a file of tables' histories. Each of its lines is the `definition` of an entry of this type."""


class Entry(NamedTuple):
    """One row, as text. A cell that is empty or absent is an empty string."""

    line: int
    table_catalog: str = ""
    table_schema: str = ""
    table_name: str = ""
    column_name: str = ""
    object_type: str = ""
    object_name: str = ""
    ordinal_position: str = ""
    data_type: str = ""
    is_nullable: str = ""
    table_type: str = ""
    owner: str = ""
    comment: str = ""
    table_comment: str = ""
    location: str = ""
    definition: str = ""
    deleted: str = ""
    engine: str = ""
    server: str = ""
    exported_at: str = ""
    export_rows: str = ""


_FIELDS = Entry._fields[1:]
_OTHER_NAMES = {
    "table_catalog": ("databasename", "database", "catalog"),
    "table_schema": ("schemaname", "schema"),
    "table_name": ("table",),
    "column_name": ("column",),
    "ordinal_position": ("position",),
    "owner": ("tableowner",),
    "comment": ("columncomment",),
}
_SPELLINGS = {field: (plain(field), *_OTHER_NAMES.get(field, ())) for field in _FIELDS}
_KNOWN = {name for names in _SPELLINGS.values() for name in names}
_OF_COLUMNS = ("table_schema", "table_name", "column_name", "ordinal_position")
_OF_DEFINITIONS = ("object_type", "engine", "exported_at")


def has_histories(start: str) -> bool:
    return start.startswith(f'{{"{HISTORIES}":')


def known_columns(header: Iterable[str]) -> list[str]:
    """The columns of a header that a catalog export may have."""
    return [name for name in header if plain(name) in _KNOWN]


def lacking_columns(header: Iterable[str]) -> list[str]:
    """The columns that a header would need to be that of a catalog export."""
    names = set(map(plain, header))
    has_definitions = "objecttype" in names and not names.isdisjoint(("exportedat", "exportrows", "definition"))
    needed = _OF_DEFINITIONS if has_definitions else _OF_COLUMNS
    return [field for field in needed if names.isdisjoint(_SPELLINGS[field])]


def check_header(header: Iterable[str]) -> None:
    if lacking := lacking_columns(header):
        raise InputError(f"the column {lacking[0]} is missing. docs/reference/logs.md lists those of a catalog export.")


def _picker(header: Sequence[str]) -> itemgetter[tuple[int, ...]]:
    """A function from a row's cells, with an empty one after them, to the fields of an entry."""
    indexes = {plain(name): index for index, name in enumerate(header)}
    return itemgetter(*(next((indexes[n] for n in _SPELLINGS[field] if n in indexes), -1) for field in _FIELDS))


def entries_of(rows: Iterable[Row]) -> Iterator[Entry]:
    """An entry for each row. A bad row is refused, since a missing column would put values in the wrong places."""
    picker = cache(_picker)
    shared = lru_cache(maxsize=65_536, typed=True)(lambda cell: str(cell).strip())  # most cells repeat
    for line, header, values in rows:
        if isinstance(values, UnreadableError):
            raise InputError(f"line {line} cannot be read: {values}. Export it again.")
        try:
            cells = ["" if cell is None or cell == "" else shared(cell) for cell in picker(header)([*values, None])]
        except TypeError:
            raise InputError(f"line {line} has a list or an object where a text belongs. Export it again.") from None
        entry = Entry(line, *["" if cell in NULLS else cell for cell in cells])
        if entry.ordinal_position and not entry.column_name:  # it is really called `null`, or the like
            entry = entry._replace(column_name=cells[_FIELDS.index("column_name")])
        yield entry
