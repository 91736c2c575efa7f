"""Writing tables' histories: what the readers of all formats share, and the file with what is new."""

from __future__ import annotations

import json
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from lineage_miner.collect.catalog import masked
from lineage_miner.collect.folder import Folder, Missing
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.errors import InputError
from lineage_miner.core.model import Time
from lineage_miner.sources.catalog_rows import HISTORIES
from lineage_miner.sources.records import whole_number
from lineage_miner.store.tables import LISTINGS, CommitRow

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OSError, EOFError, RecursionError, zlib.error)
"""What a damaged file can raise. msgspec's and pydantic's errors are among them."""
NOT_UNDERSTOOD = "ALTER TABLE t ADD CONSTRAINT withheld CHECK (? ?)"
"""Stands for a constraint or a generated column that cannot be masked."""
SPARK = DIALECTS["spark"]
_KIND = "history"
_PLAIN = re.compile(r"[\w .,:/@+()-]{1,100}")
_DEFINING = "columns types nullable partitioned_by keys definition retention_hours log_retention_hours".split()
_MEND = "Mend or drop the table, or let this login read it. Then collect again."


class History(NamedTuple):
    """What one reading of a table found."""

    commits: list[CommitRow]
    first_version: int | None = None
    version: int | None = None
    mark: str | None = None
    """Tells the next reading where this one ended."""
    problem: str | None = None
    remedy: str = _MEND


def plain_text(value: Any) -> str | None:
    """A short word of a writer's own, such as its name. Anything else could hold a literal."""
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else None


def with_schema(
    row: CommitRow,
    fields: Sequence[tuple[str, str, bool]],
    partitioned_by: Iterable[str],
    statements: Iterable[str] = (),
    keys: Iterable[str] = (),
) -> CommitRow:
    """The row with a table's definition. Each field is a name, a type and whether it may be null."""

    def folded(names: Iterable[str]) -> list[str]:
        return [SPARK.column_name(name, quoted=True) for name in names]

    return row._replace(
        columns=folded(name for name, _, _ in fields),
        types=[kind.lower() for _, kind, _ in fields],
        nullable=[bool(nullable) for _, _, nullable in fields],
        partitioned_by=list(dict.fromkeys(folded(partitioned_by))) or None,
        keys=list(dict.fromkeys(folded(keys))) or None,
        definition="; ".join(map(_masked, statements)) or None,
    )


@lru_cache(maxsize=4096)
def _masked(statement: str) -> str:
    return masked(statement, SPARK) or NOT_UNDERSTOOD


def of_snapshot(row: CommitRow, operation: str, summary: Mapping[str, str]) -> CommitRow:
    """The row with what an Iceberg snapshot says of itself. Its `replace` is a compaction."""

    def count(name: str) -> int:
        return whole_number(str(summary.get(name, ""))) or 0

    added, has_counts = count("added-records"), "total-records" in summary or "added-records" in summary
    deleted = count("deleted-records") + count("added-position-deletes") + count("added-equality-deletes")
    is_whole = added == count("total-records") and has_counts
    action = "delete" if operation == "delete" else "replace" if is_whole and operation != "append" else "add"
    if operation == "replace":
        return row._replace(operation="OPTIMIZE")
    return row._replace(
        operation=(plain_text(operation) or "").upper() or None,
        action=action if added or deleted or not has_counts else None,
        rows_written=added if has_counts else None,
        rows_deleted=deleted if has_counts else None,
        engine=plain_text(summary.get("engine-name")),
    )


def row_in(line: str) -> CommitRow:
    """The row that a line of such a file holds."""
    try:
        given = CommitRow._field_defaults | msgspec.json.decode(line, type=dict)
        return msgspec.convert([given.get(field) for field in CommitRow._fields], CommitRow)
    except (msgspec.MsgspecError, RecursionError):
        raise InputError("a line of these tables' histories is damaged. Remove the file, and collect again.") from None


class Histories:
    """Gathers what is new of one source's tables, and writes it as one file."""

    def __init__(self, folder: Folder, source: str) -> None:
        self._folder, self._source, self._now = folder, source, Time(time.time_ns() // 1000)
        self._listings: list[CommitRow] = []
        self._commits: list[CommitRow] = []
        earlier = sorted([*folder.listings, *self._listed_earlier()], key=lambda row: row.at)
        self.known = {row.location: row for row in earlier}
        """How each table stood when it was last read."""

    def _listed_earlier(self) -> Iterator[CommitRow]:
        for path in self._folder.files(self._source, _KIND):
            try:
                with path.open(encoding="utf-8") as file:
                    file.readline()
                    yield from list(takewhile(lambda row: row.kind in LISTINGS, map(row_in, file)))
            except (OSError, ValueError, InputError):  # the store has it, or `mine` will refuse it
                continue

    def add(self, location: str, format_: str, history: History | None) -> None:
        """Take in a reading of a table. None is for one that has not changed."""
        collected, known = self._folder.collected, self.known.get(location)
        collected.found["table"] += 1
        if history is None:
            return
        commits, first_version, version, mark, problem, remedy = history
        if problem:
            collected.missing.append(Missing(f"the history of {location}: {problem}", remedy))
        listing = CommitRow(location, format_, "listing", self._now, version, first_version=first_version)
        # With no mark, a table is read whole again.
        listing = listing._replace(mark=None if problem else mark, problem=problem and f"{problem}. {remedy}")
        if not known or known._replace(at=self._now, file="", mined_at=Time(0)) != listing:
            self._listings.append(listing)
            self._commits += _without_repeats(commits)
            collected.found["commit"] += sum(row.version is not None for row in commits)

    def note_gone(self, locations: Iterable[str]) -> None:
        rows = (self.known[location] for location in locations)
        self._listings += (CommitRow(*row[:2], "gone", self._now) for row in rows if row.kind != "gone")

    def write(self) -> None:
        """The listings come first, so that the next run need not read further."""
        rows = [*self._listings, *self._commits]
        with self._folder.new_file(self._source, _KIND, ".jsonl") as file:
            file.write(json.dumps({HISTORIES: len(rows)}) + "\n")
            for row in rows:
                said = {name: value for name, value in zip(row._fields[:-2], row, strict=False) if value is not None}
                file.write(json.dumps(said, separators=(",", ":")) + "\n")


def _without_repeats(commits: list[CommitRow]) -> Iterator[CommitRow]:
    """The commits, with a definition only where it changes or is a clone's."""
    last = None
    for row in commits:
        if row.columns is not None and last == (last := [getattr(row, name) for name in _DEFINING]) and not row.source:
            if row.version is None:
                continue
            row = row._replace(**dict[str, Any](dict.fromkeys(_DEFINING)))
        yield row
