"""What every reader gives: a statement or a set-aside rule for each record, singly or as Arrow columns."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lineage_miner.core.model import QUERY_LOG, RUNS_UNTIL, Gap, LoggedAs, Outcome, Reason
from lineage_miner.parse.sql.engine_lineage import Stated, with_stated
from lineage_miner.sources.lines import TOO_LONG

_SPREADSHEET_CELL_LENGTH = 32_767
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([,.' \xa0\u202f’])\d{3})(?:\1\d{3})*(?=$|(?!\1)[.,])")  # noqa: RUF001
_NUMBER = re.compile(r"\+?\d{1,19}(?:\.\d*)?(?:[eE]\+?\d{1,2})?")
COMMENTS = r"(?:\s|--[^\n]*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*"
"""A pattern for what may stand before a statement's first word."""
NO_TIME = "the log gives it no time"
STRAY_LINE = "a line that is no message of the server"
MAX_BATCH_BYTES = 16_000_000
"""Of text, give or take a record. Shaping a batch takes several times as much memory."""
_MAX_BATCH_RECORDS = 10_000
_TEXTS = "text identity id connection account role client catalog schema tag facts method logged_as literals".split()
_TYPES = {
    **dict.fromkeys([*_TEXTS, "outcome", "gap_reason", "gap_detail"], pa.string()),
    **dict.fromkeys(("at", "line", "sequence"), pa.int64()),
    **dict.fromkeys(("has_id", "has_session_id"), pa.bool_()),
}
"""The columns, named as the fields of `Record`."""
_HOME = attrgetter("dialect", "system")


class Record(NamedTuple):
    text: str
    at: int | None
    """Microseconds since 1970 in UTC."""
    line: int
    dialect: str
    outcome: Outcome = Outcome.SUCCEEDED
    identity: str = ""
    """With the text, what makes this the same statement in every copy of the log."""
    id: str | None = None
    """The warehouse's own id, where that alone tells statements apart."""
    connection: str | None = None
    account: str | None = None
    role: str | None = None
    client: str | None = None
    catalog: str | None = None
    schema: str | None = None
    gap: Gap | None = None
    has_id: bool = False
    """If so, an equal record in the same file is a repeat; if not, it is a second execution."""
    sequence: int | None = None
    """The log's own counter. Without one, the line decides among statements of the same time."""
    tag: str | None = None
    """What the client said of itself apart from the text, such as Snowflake's QUERY_TAG."""
    has_session_id: bool = False
    """Whether the session goes by the server's own id for it, and not by a process id that is used again."""
    stated: Stated | None = None
    """The engine's own word on its lineage."""
    facts: str | None = None
    """JSON: what else is known of the run, such as its commit and its checks."""
    method: str = QUERY_LOG
    system: str | None = None
    """Where the log itself names the server."""
    logged_as: LoggedAs | None = None
    literals: str | None = None
    """JSON: those that its text lacks, as the values of its parameters. Only their digests are stored."""

    def with_shape(self, shape: str | Gap) -> tuple[Record, str | Gap]:
        """The record and the shape to store, given that of its text. Stated lineage makes up for lost text."""
        if self.stated is None or self.outcome is Outcome.FAILED:
            return self, shape
        lost = self.gap if self.outcome is Outcome.LOST else None
        record = self._replace(outcome=Outcome.SUCCEEDED, gap=None) if lost else self
        return record, with_stated(lost or shape, self.stated)


class SetAside(NamedTuple):
    rule: str


Results = Iterator[Record | SetAside]

NOT_A_STATEMENT = SetAside("not_a_statement")
REPEATED = SetAside("repeated")
UNFINISHED = SetAside("unfinished")
INTERNAL = SetAside("internal")


def unreadable(content: str, line: int, cause: str) -> Record:
    """The gap for a bad record. Its content only tells it from others, and is not kept."""
    reason = Reason.TOO_COMPLEX if cause.startswith(TOO_LONG) else Reason.UNREADABLE_RECORD
    return Record(content, None, line, "ansi", Outcome.LOST, gap=Gap(reason, cause))


class UnreadableError(Exception):
    """One record cannot be read. The message holds nothing of its content."""


def whole_number(text: str) -> int | None:
    """A count, as programs and spreadsheets write one. It has no fraction, so three digits after a mark are thousands.

    >>> [whole_number(text) for text in ("1200", "1,200", "1.200,00", "1 200", "1.2E+03", "1200,0", "1.5", "-1")]
    [1200, 1200, 1200, 1200, 1200, 1200, None, None]
    """
    if text.isdecimal() and len(text) <= 18:
        return int(text)
    if grouped := _GROUPED.match(text):
        text = text.replace(grouped[1], "")
    number = Decimal(text) if _NUMBER.fullmatch(text := text.replace(",", ".")) else None
    return int(number) if number is not None and number == int(number) and number < 10**18 else None


@lru_cache(maxsize=4096)
def rows_written(*counts: str | None) -> str | None:
    """The sum of some counts of rows, as a record's `facts`.

    >>> rows_written("3", None, "4.0"), rows_written(None, "-1")
    ('{"rows_written":7}', None)
    """
    known = [number for count in counts if count and (number := whole_number(count)) is not None]
    return f'{{"rows_written":{sum(known)}}}' if known else None


def as_request(record: Record, end: int) -> Record:
    """The record of a call or a script, whose session's statements are its own until a time."""
    return record._replace(facts=compact_json({RUNS_UNTIL: end}))


def compact_json(value: object) -> str:
    """JSON as the store has it: sorted and without blanks, so that equal values are equal texts."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def checked(record: Record, limit: int | None) -> Record:
    """The record, as a gap if it ran but its text is withheld or has reached the log's limit."""
    gap = _lost_text(record.text, limit)
    return record._replace(outcome=Outcome.LOST, gap=gap) if gap and record.outcome is not Outcome.FAILED else record


def longest_whole_text(limit: int | None) -> int:
    """The length up to which no text is taken to be cut."""
    return min(_SPREADSHEET_CELL_LENGTH, limit // 2 if limit else _SPREADSHEET_CELL_LENGTH) - 1


def _lost_text(text: str, limit: int | None) -> Gap | None:
    if len(text) < 20 and text.strip().lower() in ("", "<redacted>"):
        return Gap(Reason.REDACTED)
    # Cut text often parses, with a wrong table in it, so only its length can tell.
    if len(text) == _SPREADSHEET_CELL_LENGTH:
        return Gap(Reason.TRUNCATED, f"a spreadsheet keeps {_SPREADSHEET_CELL_LENGTH:,} characters")
    # Each line may have lost a carriage return since it was cut.
    if limit and len(text) * 2 >= limit and len(text) + text.count("\n") - text.count("\r") >= limit:
        return Gap(Reason.TRUNCATED, f"the log keeps {limit:,} characters")
    return None


class Batch(NamedTuple):
    """Many records as Arrow columns, so that Python runs for each distinct value and not for each record."""

    dialect: str
    system: str | None
    columns: Mapping[str, pa.Array]
    stated: Sequence[tuple[int, Record]] = ()
    """The records that have the engine's own word on their lineage, each with its place."""


class NextFile(NamedTuple):
    """Among results, names the file that the next ones come from. Small files so share a batch."""

    name: str


def in_batches(results: Iterable[Record | SetAside | NextFile]) -> Iterator[Batch | SetAside]:
    records: list[Record] = []
    files: list[str | None] = []
    file, size = None, 0
    for result in results:
        if isinstance(result, Record):
            records.append(result)
            files.append(file)
            if (size := size + len(result.text)) >= MAX_BATCH_BYTES or len(records) == _MAX_BATCH_RECORDS:
                yield from _by_home(records, files)
                records, files, size = [], [], 0
        elif isinstance(result, SetAside):
            yield result
        else:
            file = result.name
    yield from _by_home(records, files)


def _by_home(records: list[Record], files: list[str | None]) -> Iterator[Batch]:
    homes = dict.fromkeys(map(_HOME, records))
    for home in homes:
        is_own = [_HOME(record) == home for record in records] if len(homes) > 1 else [True] * len(records)
        batch = _batch(*home, list(compress(records, is_own)))
        named = {"file": array_of(list(compress(files, is_own)), pa.string())} if files[0] else {}
        yield batch._replace(columns={**batch.columns, **named})


def _batch(dialect: str, system: str | None, records: list[Record]) -> Batch:
    stated = [(place, record) for place, record in enumerate(records) if record.stated]
    values: dict[str, Sequence[Any]] = dict(zip(Record._fields, zip(*records, strict=True), strict=True))
    values["outcome"] = [outcome._value_ for outcome in values["outcome"]]
    values["gap_reason"] = [gap and gap.reason.value for gap in values["gap"]]
    values["gap_detail"] = [gap and gap.detail for gap in values["gap"]]
    return Batch(dialect, system, {name: array_of(values[name], kind) for name, kind in _TYPES.items()}, stated)


def array_of(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair, which UTF-8 cannot
        return pa.array([value and value.encode(errors="replace").decode() for value in values], kind)


def distinct(*columns: pa.Array) -> tuple[list[tuple[Any, ...]], pa.Array]:
    """The distinct rows of some columns, and for each row its index among them.

    >>> rows, indexes = distinct(pa.array(["a", "b", "a", "a"]), pa.array([1, 1, None, 1]))
    >>> rows, indexes.to_pylist()
    ([('a', 1), ('b', 1), ('a', None)], [0, 1, 2, 0])
    """
    indexes, count = np.zeros(len(columns[0]), np.int64), min(1, len(columns[0]))
    for column in columns:
        if column.null_count < len(column):
            codes = column.dictionary_encode(null_encoding="encode")
            if len(codes.dictionary) > 1:
                both = pa.array(indexes * len(codes.dictionary) + codes.indices.to_numpy()).dictionary_encode()
                indexes, count = both.indices.to_numpy().astype(np.int64), len(both.dictionary)
    examples = np.zeros(count, np.int64)
    examples[indexes] = np.arange(len(indexes))
    return list(zip(*(column.take(examples).to_pylist() for column in columns), strict=True)), pa.array(indexes)
